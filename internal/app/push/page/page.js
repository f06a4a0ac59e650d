"use strict";

const maxRows = 500;
const maxShownChars = 20000;
const maxShownBytes = 64;
const retryMillis = 2000;

const $ = (id) => document.getElementById(id);

// Relative, so that the page works under a proxy's path too.
const topicURL = (topic) => new URL("topics/" + encodeURIComponent(topic), location.href);

// show sets only textContent, so no message can become markup.
function show(kind, text) {
  const list = $("messages");
  const following = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  const row = document.createElement("li");
  row.className = kind;
  row.appendChild(document.createElement("time")).textContent = new Date().toTimeString().slice(0, 8);
  row.appendChild(document.createElement("span")).textContent = text;
  list.append(row);
  if (list.childElementCount > maxRows) list.firstElementChild.remove();
  if (following) list.scrollTop = list.scrollHeight;
}

function showMessage({ data }) {
  if (typeof data === "string") {
    show("text", data.length > maxShownChars ? data.slice(0, maxShownChars) + "…" : data);
    return;
  }
  const hex = Array.from(new Uint8Array(data.slice(0, maxShownBytes)), (b) => b.toString(16).padStart(2, "0"));
  show("binary", `${data.byteLength} bytes: ${hex.join(" ")}${data.byteLength > maxShownBytes ? " …" : ""}`);
}

function setStatus(text, live = false) {
  $("status").textContent = text;
  $("status").classList.toggle("live", live);
}

let unsubscribe = () => {};

function subscribe(topic, transport) {
  unsubscribe();
  const url = topicURL(topic);
  let source, retry, opened = false;
  if (transport === "ws") {
    source = new WebSocket(url.href.replace(/^http/, "ws"));
    source.binaryType = "arraybuffer";
  } else {
    source = new EventSource(url);
  }
  unsubscribe = () => {
    clearTimeout(retry);
    source.onopen = source.onmessage = source.onerror = source.onclose = null;
    source.close();
  };
  source.onmessage = showMessage;
  source.onopen = () => {
    opened = true;
    setStatus(`Listening to ${topic}`, true);
  };
  // EventSource would retry by itself, but gives up for good at a 503.
  source.onerror = source.onclose = () => {
    unsubscribe();
    if (opened) show("notice", "Disconnected. Messages published until the next connection are missed.");
    setStatus(`Cannot subscribe to ${topic}; trying again`);
    retry = setTimeout(() => subscribe(topic, transport), retryMillis * (0.5 + Math.random()));
  };
}

let chosen = {};

function applyChoice() {
  const topic = $("topic").value.trim(), transport = $("transport").value;
  if (topic === "" || (topic === chosen.topic && transport === chosen.transport)) return;
  if (topic !== chosen.topic) $("messages").replaceChildren();
  chosen = { topic, transport };
  setStatus("Connecting");
  subscribe(topic, transport);
}

async function post(topic, body, token) {
  const headers = token ? { Authorization: "Bearer " + token } : {};
  const response = await fetch(topicURL(topic), { method: "POST", headers, body });
  if (!response.ok) throw new Error(`${response.status}: ${(await response.text()).trim()}`);
}

// Each post waits for the one before, which keeps their order.
let posted = Promise.resolve();

function publish() {
  const { topic } = chosen, body = $("message").value, token = $("token").value.trim();
  $("message").value = $("problem").textContent = "";
  posted = posted.then(() => post(topic, body, token)).catch((error) => {
    $("problem").textContent = `Publishing failed (${error.message})`;
    $("message").value = [body, $("message").value].filter(Boolean).join("\n");
  });
}

for (const [id, action] of [["subscribe", applyChoice], ["publish", publish]]) {
  $(id).onsubmit = (event) => {
    event.preventDefault();
    action();
  };
}
$("subscribe").onchange = applyChoice;
$("message").onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    if ($("message").value !== "") publish();
  }
};
applyChoice();
