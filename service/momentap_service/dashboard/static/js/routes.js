// The page in view is named after the # of the address, so that it can be bookmarked.

export const filterLink = (name) => `#/filter/${name}`;

/** The page of one filter, or the comparison of any other number. */
export const linkTo = (names) => (names.length === 1 ? filterLink(names[0]) : `#/compare/${names.join(",")}`);

/** `#/compare/a,b` is `{page: "compare", names: ["a", "b"]}`. */
export function currentRoute() {
  const [, page = "", names = ""] = location.hash.split("/");
  return { page, names: [...new Set(names.split(",").filter(Boolean))] };
}
