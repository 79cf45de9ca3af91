/** The classes of object, and how each is drawn. */

export const DUCT = "Bile duct";
export const TRACT = "Portal tract";

/** In the order of their keys, 1 to 5. */
export const CLASSES = [
  { label: DUCT, short: "Duct", colour: "duct" },
  { label: "Ductule", short: "Ductule", colour: "ductule" },
  { label: "Artery", short: "Artery", colour: "artery" },
  { label: TRACT, short: "Tract", colour: "tract" },
  { label: "Central vein", short: "Vein", colour: "vein" },
];

/** What is shown but not counted. */
const UNCOUNTED = [
  { label: "Candidate", short: "Candidate, not counted", colour: "duct" },
  { label: "Biliary profile outside tracts", short: "Outside tracts, not counted", colour: "outside" },
  { label: "Tract candidate", short: "Possible tract", colour: "tract" },
];

const BY_LABEL = new Map([...CLASSES, ...UNCOUNTED].map((kind) => [kind.label, kind]));

/** @param {{label: string}} object */
export const kindOf = (object) => BY_LABEL.get(object.label) ?? CLASSES[0];
/** @param {{label: string}} object */
export const isCounted = (object) => CLASSES.includes(kindOf(object));
/** @param {{label: string}} object */
export const isTract = (object) => kindOf(object).colour === "tract";
/** A tract or a vein, as against the tubes that lie in tracts. @param {{label: string}} object */
export const isSite = (object) => isTract(object) || kindOf(object).colour === "vein";
