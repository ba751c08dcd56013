// Stands at a report's address where the server needs a key: asks for it, and shows the report.
import { call } from "./api.js";
import { element } from "./dom.js";
import { notice } from "./widgets.js";

try {
  const { body } = await call(location.href, { seconds: 60 });
  const srcdoc = await body.text();
  document.body.append(element("iframe", { title: "Training report", sandbox: "", srcdoc }));
} catch (failure) {
  document.body.append(element("main", {}, notice("error", failure.message)));
}
