// Keeps a page current by asking again. That needs no state on a server, so any replica can answer.

const EVERY_MS = 2000;

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Until `signal` aborts. While it fails, the shell says that the page is out of date. */
export async function keepFresh(signal, refresh, everyMs = EVERY_MS) {
  const report = (problem) => dispatchEvent(new CustomEvent("freshness", { detail: { refresh, problem } }));
  signal.addEventListener("abort", () => report(null));
  for (await pause(everyMs); !signal.aborted; await pause(everyMs)) {
    if (document.hidden) continue;
    try {
      await refresh();
      report(null);
    } catch (problem) {
      if (!signal.aborted) report(problem);
    }
  }
}

/** Wraps `draw` so that the same data is not drawn twice, which would drop a selection or a click. */
export function whenChanged(draw) {
  let drawn;
  return (...data) => {
    const next = JSON.stringify(data);
    if (next !== drawn) draw(...data);
    drawn = next;
  };
}
