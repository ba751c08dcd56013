// Shows the API's description in Swagger UI.
import { callForJson } from "./api.js";
import { key } from "./key.js";

const spec = await callForJson("openapi.json", { seconds: 60 });
// Behind a proxy, the routes may stand under a prefix: the one that this page has.
spec.servers = [{ url: new URL(".", location.href).href.replace(/\/$/, "") }];
const ui = SwaggerUIBundle({
  spec,
  dom_id: "#swagger-ui",
  validatorUrl: null, // it would send the description to a public service
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
  onComplete: () => key() && ui.preauthorizeApiKey("key", key()),
});
