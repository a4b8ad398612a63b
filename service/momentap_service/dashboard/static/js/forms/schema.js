// Reading the JSON schemas that pydantic writes.

/** The alternatives that a schema allows, with references followed and null left out. */
export function alternatives(schema, root) {
  if (schema.$ref) return alternatives(root.$defs[schema.$ref.split("/").at(-1)], root);
  const several = schema.anyOf ?? schema.oneOf;
  if (several) return several.flatMap((one) => alternatives(one, root));
  return schema.type === "null" ? [] : [schema];
}

/** The `[key, value]` by which a model is told from its siblings, such as `["name", "lms"]`. */
export function tag(model) {
  const found = Object.entries(model.properties).find(([, property]) => "const" in property);
  return found && [found[0], found[1].const];
}

/** The properties of a model that can be set. */
export const settable = (model) => Object.entries(model.properties).filter(([, property]) => !("const" in property));

/** The first paragraph of a docstring. */
export const summary = (schema) => (schema.description ?? "").split("\n\n")[0].replaceAll("`", "");
