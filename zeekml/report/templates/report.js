const incidents = [...document.querySelectorAll(".incident")];
const utc = (seconds) => new Date(seconds * 1000).toISOString();

function drawTimeline(incident, {start, end, bins, calls, bytes}) {
  const [whole, first] = incident.querySelectorAll(".timeline");
  const layout = (title, unit) => ({
    title: {text: title, font: {size: 13}}, height: 220, margin: {t: 35, b: 45, r: 15, l: 60}, colorway: ["#2b6cb0"],
    xaxis: {type: "date"}, yaxis: {title: {text: unit}, rangemode: "tozero"},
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

function filter() {
  const host = document.getElementById("host").value.trim().toLowerCase();
  const type = document.getElementById("type").value;
  // A whole address must not also bring 10.0.0.50 for 10.0.0.5.
  const isWhole = /^\d+(\.\d+){3}$/.test(host);
  for (const incident of incidents) {
    const hasHost = incident.dataset.hosts.split(" ").some((own) => isWhole ? own === host : own.startsWith(host));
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
  filter();
}
