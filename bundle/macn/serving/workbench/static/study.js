/** The cohort's figures: by case, by patient, and between two readers. */

import { capitalised, counted, fillTable, one, percent } from "./dom.js";
import { address, call } from "./server.js";

export async function showStudy() {
  /** @type {Study} */
  const { patients, agreement } = await call("study");
  one("#shares").setAttribute("src", address("shares.svg", { at: Date.now() }));
  fillTable(
    "#patients",
    ["Patient", "Cases", "Signed off", "Ducts", "Tracts", "Complete", "With a duct", "Share (95% interval)"],
    patients.map((row) => {
      const [share, low, high] = ["", "_low", "_high"].map((end) => percent(Number(row[`share_with_duct${end}`])));
      const interval = row.share_with_duct === undefined ? null : `${share} (${low} to ${high})`;
      return [
        row.patient,
        row.cases,
        row.signed_off,
        row.ducts,
        row.tracts,
        row.complete_tracts,
        row.tracts_with_duct,
        interval,
      ];
    }),
  );

  const { pooled, cases } = agreement;
  const kappa = pooled.kappa === null ? "" : ` (kappa ${pooled.kappa.toFixed(2)})`;
  one("#agreement-sum").textContent = cases.length
    ? `In ${counted(cases.length, "case")}, the readers agree on whether there is a duct in ${agreed(pooled)} tracts${kappa}.`
    : "No case has been signed off by two readers yet. A second reader ticks “Read blind” above the worklist.";
  fillTable(
    "#agreement",
    ["Slide", "Readers", "Ducts", "Tracts", "Statement", "Agree on a duct", "Tracts of one reader only"],
    cases.map((row) => {
      /** @param {"who" | "ducts" | "tracts" | "grade"} key */
      const both = (key) => row.readings.map((reading) => capitalised(String(reading[key] ?? "–"))).join(" / ");
      return [row.slide, both("who"), both("ducts"), both("tracts"), both("grade"), agreed(row), row.unshared];
    }),
  );
}

/** @param {Agreement} counts */
const agreed = (counts) => `${counts.both + counts.neither} of ${counts.judged}`;
