// The page in view is named after the # of the address, so that it can be bookmarked.

export const filterLink = (name) => `#/filter/${name}`;

export const compareLink = (names) => `#/compare/${names.join(",")}`;

/** `#/compare/a,b` is `{page: "compare", names: ["a", "b"]}`. */
export function currentRoute() {
  const [, page = "", names = ""] = location.hash.split("/");
  return { page, names: [...new Set(names.split(",").filter(Boolean))] };
}
