// The API reference: RapiDoc on the service's OpenAPI schema, which may need the token.

import "../vendor/rapidoc/rapidoc-min.js";
import { get, serviceUrl, signIn } from "./api.js";
import { theme } from "./theme.js";
import { savedToken } from "./token.js";

const viewer = document.querySelector("rapi-doc");
viewer.setAttribute("color-scheme", theme());

await signIn();
const schema = await get("openapi.json");
viewer.setAttribute("allow-authentication", Boolean(schema.security));
await viewer.loadSpec({ ...schema, servers: [{ url: serviceUrl.replace(/\/$/, "") }] });
if (savedToken()) viewer.setApiKey("token", savedToken());
