// Stands at a report's address where the server needs a key: asks for it, and shows the report.
import { call } from "./api.js";
import { element } from "./dom.js";

const srcdoc = await (await call(location.href)).text();
document.body.append(element("iframe", { title: "Training report", sandbox: "", srcdoc }));
