// The zoom and the cursor, which the plots of one process share.

export class View extends EventTarget {
  min = 0;
  max = 0;
  /** The point under the cursor. Without one, legends show the last. */
  cursor: number | null = null;
  private readonly start: number;

  /** `end` lies beyond the last of `xs` where a forecast is shown. */
  constructor(
    readonly xs: number[],
    private readonly end = xs.at(-1) ?? 0,
  ) {
    super();
    this.start = xs[0] ?? 0;
    this.reset();
  }

  get point(): number {
    return this.cursor ?? this.xs.length - 1;
  }

  get isZoomed(): boolean {
    return this.min > this.start || this.max < this.end;
  }

  show(min: number, max: number): void {
    const whole = this.end - this.start;
    const width = Math.min(Math.max(max - min, this.narrowestAt((min + max) / 2)), whole);
    this.min = Math.max(Math.min((min + max - width) / 2, this.end - width), this.start);
    this.max = width === whole ? this.end : this.min + width;
    if (width === whole) this.min = this.start;
    this.dispatchEvent(new Event("zoom"));
  }

  reset(): void {
    this.show(this.start, this.end);
  }

  /** Keeps the cursor in its place, or else the middle. */
  zoom(factor: number): void {
    const pivot = this.xs[this.cursor ?? -1] ?? (this.min + this.max) / 2;
    this.show(pivot - (pivot - this.min) / factor, pivot + (this.max - pivot) / factor);
  }

  pan(widths: number): void {
    const distance = (this.max - this.min) * widths;
    this.show(this.min + distance, this.max + distance);
  }

  pointAt(index: number | null): void {
    this.cursor = index;
    this.dispatchEvent(new Event("cursor"));
  }

  /** Moves the cursor, and the zoomed range after it. */
  moveTo(index: number): void {
    const point = Math.min(Math.max(index, 0), this.xs.length - 1);
    const x = this.xs[point] ?? 0;
    const distance = Math.min(x - this.min, 0) + Math.max(x - this.max, 0);
    if (distance !== 0) this.show(this.min + distance, this.max + distance);
    this.pointAt(point);
  }

  /** The first point at or after `x`, or the last. */
  indexAt(x: number): number {
    const index = this.xs.findIndex((other) => other >= x);
    return index < 0 ? this.xs.length - 1 : index;
  }

  // A closer look would show no measurement.
  private narrowestAt(x: number): number {
    const index = Math.max(this.indexAt(x), 1);
    return 2 * ((this.xs[index] ?? 0) - (this.xs[index - 1] ?? 0));
  }
}
