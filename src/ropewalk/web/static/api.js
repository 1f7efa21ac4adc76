// Talks to the server. The token is kept in storage, which unlike a cookie belongs to this port alone.

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Take the token, or a ticket for it, out of the address. */
export async function signIn() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!given.has("token") && !given.has("ticket")) return;
  history.replaceState(null, "", location.pathname + location.search);
  const token =
    given.get("token") ?? (await send("/ticket", { method: "POST" }, given.get("ticket"))).token;
  localStorage.setItem("token", token);
}

export const get = (name, values = {}) => send(`/api/${name}?${encoded(values)}`);

export const post = (name, values) =>
  send(`/api/${name}`, { method: "POST", body: encoded(values) });

export const encoded = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => (value ?? "") !== ""));

async function send(path, options = {}, key = localStorage.getItem("token")) {
  const headers = { Authorization: `Bearer ${key}` };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Refusal("the viewer has stopped; start it again with `ropewalk ui`", 0);
  });
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Refusal(answer.error, response.status);
  return answer;
}
