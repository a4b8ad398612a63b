// The dashboard: signs in, starts the list, and shows the page that the address names.

import { get, signIn } from "./api.js";
import { fill } from "./dom.js";
import { openCreate } from "./forms/create.js";
import { FilterList } from "./list.js";
import { comparePage } from "./pages/compare.js";
import { filterPage } from "./pages/filter.js";
import { homePage } from "./pages/home.js";
import { microphonePage } from "./pages/microphone.js";
import { racePage } from "./pages/race.js";
import { poll, refresh } from "./poll.js";
import { currentRoute } from "./routes.js";
import { switchTheme } from "./theme.js";

const PAGES = new Map([
  ["filter", filterPage],
  ["compare", comparePage],
  ["microphone", microphonePage],
]);

const byId = (id) => document.getElementById(id);

function showConnection(error) {
  fill(byId("connection"), error ? "reconnecting" : "connected");
  byId("connection").dataset.tone = error ? "bad" : "good";
  byId("connection").title = error?.message ?? "";
  document.body.classList.toggle("stale", Boolean(error));
}

function start(catalogue) {
  const list = new FilterList(byId("list"), () => openCreate(catalogue));
  const first = catalogue.demo ? racePage : homePage;
  let leave;

  function show() {
    leave?.abort();
    leave = new AbortController();
    const { page, names } = currentRoute();
    const mark = (shown) => list.mark(shown);
    document.title = [names.join(", "), "momentap"].filter(Boolean).join(" · ");
    byId("to-microphone").ariaCurrent = page === "microphone" ? "page" : null;
    byId("to-filters").ariaCurrent = page === "microphone" ? null : "page";
    byId("list").hidden = page === "microphone"; // A click in it would end the measurement.
    refresh();
    mark(names);
    byId("page").replaceChildren((PAGES.get(page) ?? first)({ names, catalogue, mark, signal: leave.signal }));
  }

  window.addEventListener("hashchange", () => {
    show();
    // The link that had the focus may have gone with the old page.
    if (document.activeElement === document.body) byId("page").focus({ preventScroll: true });
  });
  show();
  list.follow(showConnection);
}

byId("theme").addEventListener("click", switchTheme);
byId("skip").addEventListener("click", () => byId("page").focus());

const starting = new AbortController();
poll(starting.signal, 500, async () => {
  const catalogue = await signIn()
    .then(() => get("dashboard/catalogue"))
    .catch((error) => {
      showConnection(error);
      fill(byId("page"), error.message);
      throw error;
    });
  starting.abort();
  start(catalogue);
});
