import { call, key } from "./api.js";

const spec = await (await call("openapi.json")).json();
const ui = SwaggerUIBundle({
  spec,
  dom_id: "#swagger-ui",
  validatorUrl: null, // it would send the description to a public service
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
  onComplete: () => key() && ui.preauthorizeApiKey("key", key()),
});
