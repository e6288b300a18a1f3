// The node renders the page, so this only asks for it again.
async function refresh() {
  let answered = true;
  if (!document.hidden && getSelection().isCollapsed) {
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(5000) });
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
      answered = response.ok && fresh !== null;
      if (answered) {
        const scrolled = [...document.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
        document.querySelector("main").replaceWith(fresh);
        fresh.querySelectorAll(".scroll").forEach((box, i) => (box.scrollLeft = scrolled[i] ?? 0));
      }
    } catch {
      answered = false;
    }
    document.getElementById("stale").hidden = answered;
  }
  setTimeout(refresh, 1000);
}
setTimeout(refresh, 1000);
