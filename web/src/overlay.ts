// What is drawn over a memory's curves: its limit, its forecast, and what happened when.
import uPlot from "uplot";
import type { Curve } from "./data";
import { FONT_FAMILY } from "./plot";
import { colourOf } from "./theme";

type Point = [x: number, y: number];

export class Overlay {
  private readonly context: CanvasRenderingContext2D;
  private readonly pixel = uPlot.pxRatio;

  constructor(private readonly plot: uPlot) {
    this.context = plot.ctx;
  }

  limit(bytes: number, label: string): void {
    const { left, width } = this.plot.bbox;
    const [, y] = this.place([0, bytes]);
    this.paint("muted", () => {
      this.line([left, y], [left + width, y], 1, [6, 4]);
      this.write(label, [left + 6 * this.pixel, y + 17 * this.pixel], "left");
    });
  }

  forecast(from: Point, to: Point, label: string): void {
    const [x, y] = this.place(to);
    this.paint("problem", () => {
      this.line(this.place(from), [x, y], 2, [6, 4]);
      this.context.beginPath();
      this.context.arc(x, y, 4 * this.pixel, 0, 2 * Math.PI);
      this.context.fill();
      this.write(label, [x - 12 * this.pixel, y + 4 * this.pixel], "right");
    });
  }

  /** Each kind has a lane of its own along the top. */
  events(xs: number[], events: Curve[]): void {
    for (const [lane, { kind, values }] of events.entries()) {
      const top = this.plot.bbox.top + lane * 9 * this.pixel;
      this.paint(kind, () => {
        for (const [index, x] of xs.entries()) {
          if (!values[index]) continue;
          const [at] = this.place([x, 0]);
          this.line([at, top], [at, top + 7 * this.pixel], 3, []);
        }
      });
    }
  }

  private place([x, y]: Point): Point {
    return [this.plot.valToPos(x, "x", true), this.plot.valToPos(y, "y", true)];
  }

  private paint(colour: string, draw: () => void): void {
    const { left, top, width, height } = this.plot.bbox;
    this.context.save();
    this.context.beginPath();
    this.context.rect(left, top, width, height);
    this.context.clip();
    this.context.strokeStyle = colourOf(colour);
    this.context.fillStyle = colourOf(colour);
    draw();
    this.context.restore();
  }

  private line(from: Point, to: Point, width: number, dash: number[]): void {
    this.context.lineWidth = width * this.pixel;
    this.context.setLineDash(dash.map((length) => length * this.pixel));
    this.context.beginPath();
    this.context.moveTo(...from);
    this.context.lineTo(...to);
    this.context.stroke();
  }

  private write(text: string, at: Point, align: CanvasTextAlign): void {
    this.context.font = `${12 * this.pixel}px ${FONT_FAMILY}`;
    this.context.textAlign = align;
    this.context.textBaseline = "bottom";
    this.context.fillText(text, ...at);
  }
}
