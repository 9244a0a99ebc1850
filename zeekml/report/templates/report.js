const incidents = [...document.querySelectorAll(".incident")];
const hosts = [...document.querySelectorAll(".host")];
const moreHosts = document.getElementById("more-hosts");
let wantsAllHosts = false;
const utc = (seconds) => new Date(seconds * 1000).toISOString();

function drawTimeline(incident, {start, end, bins, calls, bytes}) {
  const [whole, first] = incident.querySelectorAll(".timeline");
  const layout = (title, unit) => ({
    title: {text: title, font: {size: 13}}, height: 220, margin: {t: 35, b: 45, r: 15, l: 60}, colorway: ["#2b6cb0"],
    xaxis: {type: "date"}, yaxis: {title: {text: unit}, rangemode: "tozero", exponentformat: "SI"},
  });
  const width = (end - start) / bins.length;
  draw(whole, {
    data: [{type: "bar", x: bins.map((_, bin) => utc(start + (bin + 0.5) * width)), y: bins}],
    layout: layout("The whole incident", "flows"),
  });
  const stems = {type: "data", symmetric: false, array: bytes.map(() => 0), arrayminus: bytes, width: 0, thickness: 1};
  draw(first, {
    data: [{mode: "markers", marker: {size: 4}, x: calls.map((at) => utc(start + at)), y: bytes, error_y: stems}],
    layout: layout("Its first flows, one by one", "bytes sent"),
  });
}

// Returns an address as noughts and ones, or "" if it is not a whole one.
function bitsOf(address) {
  const join = (parts, base, width) => parts.map((part) => parseInt(part, base).toString(2).padStart(width, "0")).join("");
  if (/^\d+(\.\d+){3}$/.test(address)) return join(address.split("."), 10, 8);
  if (!URL.canParse(`ws://[${address}]`)) return "";
  const [head, tail = ""] = address.split("::").map((half) => join(half.split(":").filter(Boolean), 16, 16));
  return head + tail.padStart(128 - head.length, "0");
}

function filter() {
  const host = document.getElementById("host").value.trim().toLowerCase();
  const type = document.getElementById("type").value;
  const [address, length] = host.split("/"), wanted = bitsOf(address);
  // An address that is still being typed is matched as text.
  const matches = (own) => {
    const bits = bitsOf(own);
    return wanted ? bits.length === wanted.length && bits.startsWith(wanted.slice(0, length || undefined)) : own.startsWith(host);
  };
  for (const incident of incidents) {
    const hasHost = incident.dataset.hosts.split(" ").some(matches);
    incident.hidden = !hasHost || (type !== "" && incident.dataset.type !== type);
  }
  document.getElementById("shown").value = `${incidents.filter((each) => !each.hidden).length} of ${incidents.length}`;
  for (const lane of document.querySelectorAll("a.lane")) lane.hidden = document.getElementById(lane.hash.slice(1)).hidden;
  const left = hosts.filter((each) => each.querySelector(".lane:not([hidden])"));
  const shown = new Set(wantsAllHosts ? left : left.slice(0, hostsShown));
  for (const each of hosts) each.hidden = !shown.has(each);
  moreHosts.hidden = shown.size === left.length;
  moreHosts.textContent = `Show all ${left.length} hosts`;
}

// A link to an incident or a story opens it, even if a filter hides it.
function follow() {
  const target = document.getElementById(location.hash.slice(1));
  if (!target) return;
  if (target.closest("[hidden]")) {
    document.getElementById("filters").reset();
    wantsAllHosts = true;
    filter();
  }
  target.open = true;
  target.scrollIntoView();
}

incidents.forEach((incident, index) => {
  incident.addEventListener("toggle", () => {
    if (incident.open && incident.querySelector(".timeline:empty")) drawTimeline(incident, timelines[index]);
  });
  for (const button of incident.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      // The clipboard API is not offered to every page that is opened from a file.
      getSelection().selectAllChildren(button.previousElementSibling);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    });
  }
});
if (incidents.length) {
  document.getElementById("filters").addEventListener("input", filter);
  document.getElementById("filters").addEventListener("submit", (event) => event.preventDefault());
  // After Back, the browser refills the form once the page has loaded, and sends no input event.
  addEventListener("pageshow", () => setTimeout(filter));
  addEventListener("hashchange", follow);
  moreHosts.addEventListener("click", () => {
    wantsAllHosts = true;
    filter();
  });
  // Not every browser can print what a closed element holds.
  addEventListener("beforeprint", () => {
    const closed = incidents.filter((each) => !each.open);
    for (const each of closed) each.open = true;
    addEventListener("afterprint", () => closed.forEach((each) => each.open = false), {once: true});
  });
  filter();
  follow();
}
