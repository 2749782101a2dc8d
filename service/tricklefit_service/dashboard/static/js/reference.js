// The API reference: Swagger UI, with the key that was given to the dashboard in this tab.

import { authorization } from "./api.js";

globalThis.SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#reference",
  deepLinking: true,
  validatorUrl: null,
  requestInterceptor: (request) => ({ ...request, headers: { ...authorization(), ...request.headers } }),
});
