const incidents = [...document.querySelectorAll(".incident")];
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
  if (!URL.canParse(`file://[${address}]`)) return "";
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
}

incidents.forEach((incident, index) => {
  incident.addEventListener("toggle", () => drawTimeline(incident, timelines[index]), {once: true});
  incident.querySelector("button").addEventListener("click", (event) => {
    // The clipboard API is not offered to every page that is opened from a file.
    getSelection().selectAllChildren(incident.querySelector(".rule"));
    event.target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  });
});
if (incidents.length) {
  document.getElementById("filters").addEventListener("input", filter);
  document.getElementById("filters").addEventListener("submit", (event) => event.preventDefault());
  // After Back, the browser refills the form once the page has loaded, and sends no input event.
  addEventListener("pageshow", () => setTimeout(filter));
  filter();
}
