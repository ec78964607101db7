// Runs in a page of the site's own origin, for the browsers that Playwright cannot drive. It runs each job in a frame.

export async function drive(jobs) {
  const outcomes = [];
  for (const [at, query] of jobs.entries()) {
    const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { src: `/?${query}&run=1` }));
    const find = async (selector) => {
      for (;;) {
        const found = frame.contentDocument.querySelector(selector);
        if (found) return found;
        await new Promise((resolve) => setTimeout(resolve, 100));
      }
    };
    const files = new DataTransfer();
    files.items.add(new File([await (await fetch(`/model/${at}`)).blob()], "model.onnx"));
    Object.assign(await find("[data-testid=files]"), { files: files.files }).dispatchEvent(new Event("change", { bubbles: true }));
    const end = await find("[data-testid=download-report], [data-testid=error]");
    outcomes.push(end.href ? await (await fetch(end.href)).json() : { error: end.textContent });
    frame.remove();
  }
  await fetch("/outcomes", { method: "POST", body: JSON.stringify(outcomes) });
}
