// Comfort only. Its hash is in the Content-Security-Policy, so it must hold no tag of a template's.
"use strict";

for (const time of document.querySelectorAll("time")) {
  const date = new Date(time.dateTime);
  time.title = date.toLocaleString([], { dateStyle: "full", timeStyle: "long" });
  time.textContent = date.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

// A day that is searched for is the reader's day too.
for (const offset of document.querySelectorAll("input[name=offset]"))
  offset.form.addEventListener("submit", () => {
    const day = offset.form.elements.day.value;
    offset.value = day ? new Date(day + "T12:00").getTimezoneOffset() : "";
  });

for (const text of navigator.clipboard ? document.querySelectorAll("pre.copy") : []) {
  const box = document.createElement("div"), button = document.createElement("button");
  const say = (words) => () => { button.textContent = words; };
  box.className = "copyable";
  Object.assign(button, { type: "button", className: "plain", textContent: "Copy", ariaLive: "polite" });
  button.addEventListener("blur", say("Copy"));
  button.addEventListener("click", () =>
    navigator.clipboard.writeText(text.textContent).then(say("Copied"), say("Not copied")));
  text.replaceWith(box);
  box.append(text, button);
}
