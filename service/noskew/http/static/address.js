// The address says what the page shows, as in #boston?version=2&view=service.

// Without a `version`, the page follows the live one. Without a `view`, it is the form.
export function readAddress(hash = location.hash) {
  const [name, query] = hash.slice(1).split("?");
  const parameters = new URLSearchParams(query);
  return { name, version: parameters.get("version"), view: parameters.get("view") };
}

export function addressOf({ name, version, view }) {
  const given = Object.entries({ version, view }).filter(([, value]) => value);
  return given.length ? `#${name}?${new URLSearchParams(given)}` : `#${name}`;
}
