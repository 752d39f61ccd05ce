// Before the first paint: take the token out of the address bar, and apply the chosen theme.
window.bridgeToken = new URLSearchParams(location.search).get("t");
if (window.bridgeToken) history.replaceState(null, "", `/${location.hash}`);
try {
  // Storage belongs to this port alone, unlike a cookie. A browser may forbid it; then only a reload needs the link.
  if (window.bridgeToken) localStorage.token = window.bridgeToken;
  window.bridgeToken = localStorage.token;
  if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
} catch {}
