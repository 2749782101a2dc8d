// The API reference: Swagger UI, with the key that was given to the dashboard in this tab.

import { ROOT, authorization } from "./api.js";

globalThis.SwaggerUIBundle({
  url: new URL("openapi.json", ROOT).href,
  dom_id: "#reference",
  deepLinking: true,
  validatorUrl: null,
  requestInterceptor: (request) => ({ ...request, headers: { ...authorization(), ...request.headers } }),
});
