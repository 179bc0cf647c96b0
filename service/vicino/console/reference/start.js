// Without a list of servers, requests would go to the host's root, and so miss a proxy's path prefix.
const servers = [{ url: new URL(".", document.baseURI).href.slice(0, -1) }];

fetch("openapi.json").then((response) => response.json()).then((spec) =>
  // Without a validator, which would send the document's address to a public service.
  SwaggerUIBundle({ spec: { ...spec, servers }, dom_id: "#reference", deepLinking: true, validatorUrl: null }));
