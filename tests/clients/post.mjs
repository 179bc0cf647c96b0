// Posts each pair of a URL and a JSON body with fetch, and prints each reply and its status.
const pairs = process.argv.slice(2);
while (pairs.length) {
  const [url, body] = pairs.splice(0, 2);
  const response = await fetch(url, { method: "POST", headers: { "Content-Type": "application/json" }, body });
  console.log(await response.text(), response.status);
}
