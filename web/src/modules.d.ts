declare module "*.css";

// The package ships no types. These are the parts of it that the page uses.
declare module "d3-flame-graph" {
  import type { Selection } from "d3-selection";

  export interface Cell<Datum> {
    data: Datum;
    parent: Cell<Datum> | null;
    children?: Cell<Datum>[];
  }

  export interface Chart<Datum> {
    (selection: Selection<HTMLElement, Datum, null, undefined>): void;
    width(pixels: number): this;
    cellHeight(pixels: number): this;
    minFrameSize(pixels: number): this;
    inverted(on: boolean): this;
    resetHeightOnZoom(on: boolean): this;
    transitionDuration(milliseconds: number): this;
    sort(compare: (one: Cell<Datum>, other: Cell<Datum>) => number): this;
    getName(name: (cell: Cell<Datum>) => string): this;
    setLabelHandler(tooltip: (cell: Cell<Datum>) => string): this;
    setColorMapper(colour: (cell: Cell<Datum>) => string): this;
    onClick(act: (cell: Cell<Datum>) => void): this;
    onHover(act: (cell: Cell<Datum>) => void): this;
    zoomTo(cell: Cell<Datum>): void;
    resetZoom(): void;
  }

  export default function flamegraph<Datum>(): Chart<Datum>;
}
