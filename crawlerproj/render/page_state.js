// Runs in each page before the page's own scripts. `PageState` in tab.py calls these functions.
(() => {
  const key = "__crawlerproj";
  if (window !== top || key in window) return;
  const now = performance.now.bind(performance);
  const address = location.href.split("#")[0];
  const timers = new Map(); // from id to the time at which it is next due
  let changes = 0;

  new MutationObserver(() => changes++).observe(document, {
    subtree: true,
    childList: true,
    characterData: true,
  });

  for (const [name, repeats] of [["setTimeout", false], ["setInterval", true]]) {
    const set = window[name].bind(window);
    window[name] = (action, delay, ...values) => {
      const arm = () => timers.set(id, now() + (Number(delay) || 0));
      const ring = () => (repeats ? arm() : timers.delete(id));
      const isCode = typeof action !== "function";
      const id = set(isCode ? action : () => (ring(), action.apply(window, values)), delay);
      if (isCode) set(ring, delay);
      arm();
      return id;
    };
  }
  for (const name of ["clearTimeout", "clearInterval"]) {
    const clear = window[name].bind(window);
    window[name] = (id) => (timers.delete(Number(id)), clear(id));
  }

  history.back = () => {}; // there is only the blank tab to go back to

  function refreshDue() {
    const content = document.querySelector('meta[http-equiv="refresh" i]')?.content ?? "";
    const delay = /^\s*([\d.]+)\s*[;,]\s*\S/.exec(content);
    const loaded = performance.getEntriesByType("navigation")[0]?.loadEventEnd;
    const due = delay && loaded ? loaded + 1000 * delay[1] : NaN;
    return due > now() - 500 ? due : Infinity; // the browser is not that punctual
  }

  function snapshot() {
    let due = refreshDue();
    for (const time of timers.values()) if (time < due) due = time;
    return [
      document.readyState === "complete",
      changes,
      (document.body?.innerText ?? "").trim().length,
      due < Infinity ? Math.max(due - now(), 0) / 1000 : null,
    ];
  }

  function shadowRootsIn(parent, found = []) {
    for (const { shadowRoot } of parent.querySelectorAll("*")) {
      if (shadowRoot && found.push(shadowRoot)) shadowRootsIn(shadowRoot, found);
    }
    return found;
  }

  // After history.pushState, relative links no longer start from the URL that was fetched.
  function pinBase() {
    if (location.href.split("#")[0] === address || document.querySelector("base[href]")) return;
    const base = document.createElement("base");
    base.href = location.href;
    document.head?.prepend(base);
  }

  function markup(most) {
    const root = document.documentElement;
    if (!root) return "";
    pinBase();
    const shadowRoots = shadowRootsIn(document);
    const element = shadowRoots.length
      ? root.cloneNode().outerHTML.replace(/<\/\w+>$/, (end) => root.getHTML({ shadowRoots }) + end)
      : root.outerHTML;
    const doctype = document.doctype ? `<!DOCTYPE ${document.doctype.name}>` : "";
    return (doctype + element).slice(0, most ? most + 1 : undefined);
  }

  const has = (selector) =>
    [document, ...shadowRootsIn(document)].some((root) => root.querySelector(selector));
  const storage = () => [localStorage, sessionStorage].map(Object.entries);

  Object.defineProperty(window, key, { value: { has, snapshot, markup, storage } });
})();
