// Scores a table's file, and offers the result for download.
import { call, trialUrl } from "./api.js";
import { element, fill } from "./dom.js";
import { counted } from "./format.js";
import { fileDrop, muted, notice, notices } from "./widgets.js";

const EXTENSIONS = ".csv,.tsv,.txt,.xlsx,.parquet,.json,.jsonl,.gz,.zip";
const WAIT_SECONDS = 600;

function remarks(headers) {
  const failed = Number(headers.get("noskew-failed-rows"));
  const warned = Number(headers.get("noskew-warned-rows"));
  return [
    failed > 0 && notice("error", `${counted(failed, "row")} failed: see the column "error".`),
    warned > 0 &&
      notice("warning", `${counted(warned, "row")} got a warning: see the column "warnings".`),
    failed + warned === 0 && muted("Every row was scored, and none got a warning."),
    ...notices("warning", JSON.parse(headers.get("noskew-warnings") ?? "[]")),
  ];
}

export function fileScorer(card) {
  const outcome = element("div", { id: "scored", role: "status" });
  let latestFile = null;
  let link = null;

  async function score(file) {
    latestFile = file;
    if (link) URL.revokeObjectURL(link.href);
    if (file.size === 0) return fill(outcome, notice("error", `${file.name}: the file is empty.`));
    fill(outcome, muted(`Scoring ${file.name}…`));
    const form = new FormData();
    form.append("file", file);
    const options = { method: "POST", body: form, headers: { Accept: "text/csv" } };
    try {
      const reply = await call(trialUrl(card, "predict"), { ...options, seconds: WAIT_SECONDS });
      if (file !== latestFile || !outcome.isConnected) return;
      const download = `${file.name.replace(/\.\w+$/, "")}-scored.csv`;
      link = element("a", { href: URL.createObjectURL(reply.body), download }, download);
      const result = element("p", {}, link, `, from version ${card.version}`);
      fill(outcome, result, ...remarks(reply.headers));
      link.click();
    } catch (failure) {
      if (file !== latestFile) return;
      fill(outcome, muted(`${file.name} was not scored.`), ...notices("error", failure.findings));
    }
  }

  const invitation = "Drop or choose a CSV, Excel or Parquet file to score every row";
  return [fileDrop(invitation, EXTENSIONS, score), outcome];
}
