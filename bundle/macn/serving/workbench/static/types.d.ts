/// <reference types="openseadragon" />

// What the server sends. Coordinates are level-0 pixels.

/** Each is x, y, x, y and so on. */
type Rings = number[][];
type Position = [x: number, y: number];

interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

interface SentObject {
  name: string;
  label: string;
  /** The tract that a duct, ductule or artery belongs to. */
  tract: string | null;
  /** Whether a person has settled it. */
  done: boolean;
  widthUm: number | null;
  rings: Rings;
  /** A tract in which the model found no duct and no artery. Most are foci of inflammation, or scars. */
  doubtful?: boolean;
  cut?: boolean;
  answer?: string;
}

interface SlideObject extends SentObject {
  path: Path2D;
  box: Box;
}

interface Measurements {
  review: string;
  ducts: number;
  tracts: number | null;
  tracts_with_duct: number | null;
  tracts_without_duct: number | null;
  section: number;
  sections: number;
}

interface Standing {
  revision: string;
  changed: SentObject[];
  removed: string[];
  stops: string[];
  measurements: Measurements;
  statement: string;
  adequacy: string | null;
  signOff: { who: string; when: string } | null;
}

interface WholeCase extends Standing {
  slide: { name: string; width: number; height: number; mpp: number };
  notices: string[];
  hasCollagen: boolean;
  pieces: { name: string; section: number; rings: Rings }[];
  doubtful: Rings[];
}

interface Action {
  kind: string;
  id?: string;
  names?: string[];
  label?: string;
  points?: Position[];
  section?: number;
}

interface ListedCase extends Partial<Measurements> {
  slide: string;
  folder: string;
  status: string;
  error?: string;
  patient?: string;
  loss?: string | null;
  complete_tracts?: number | null;
  share_with_duct?: number | null;
  length_mm?: number | null;
  adequate?: boolean | null;
  adequacy?: string | null;
  signed_by?: string | null;
  notices: string[];
}

interface Worklist {
  name: string;
  only: string | null;
  reader: string;
  cases: ListedCase[];
}

interface Agreement {
  both: number;
  neither: number;
  judged: number;
  unshared: number;
  share: number | null;
  kappa: number | null;
}

interface Study {
  patients: Record<string, string | number | undefined>[];
  agreement: {
    pooled: Agreement;
    cases: (Agreement & {
      slide: string;
      readings: { who: string; ducts: number; tracts: number | null; grade: string | null }[];
    })[];
  };
}

interface Lesson {
  state: "idle" | "running" | "done" | "failed";
  seconds: number;
  line?: string;
  outcome?: {
    served: boolean;
    objection: string | null;
    validation_ducts: number;
    classes: Record<string, { before: number | null; after: number | null }>;
  };
}
