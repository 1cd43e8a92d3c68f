// Builds elements. Strings only ever become text nodes, so a job's names cannot become markup.

export type Child = Node | string | false | null | undefined;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  for (const child of children) if (child) made.append(child);
  return made;
}

export function section(id: string, title: string, ...children: Child[]): HTMLElement {
  const heading = element("h2", { id: `${id}-title` }, title);
  return element("section", { id, "aria-labelledby": heading.id }, heading, ...children);
}

export function note(...children: Child[]): HTMLElement {
  return element("p", { class: "note" }, ...children);
}

export function button(label: string, act: () => void): HTMLButtonElement {
  const made = element("button", { type: "button" }, label);
  made.addEventListener("click", act);
  return made;
}

export function checkbox(label: string, checked: boolean, act: (on: boolean) => void): HTMLElement {
  const input = element("input", { type: "checkbox" });
  input.checked = checked;
  input.addEventListener("change", () => act(input.checked));
  return element("label", {}, input, label);
}

export function choice(label: string, options: string[], act: (at: number) => void): HTMLElement {
  const list = options.map((option) => element("option", {}, option));
  const input = element("select", { "aria-label": label }, ...list);
  input.addEventListener("change", () => act(input.selectedIndex));
  return element("label", {}, label, input);
}

export function onKeys(target: HTMLElement, acts: Record<string, (shift: boolean) => void>): void {
  target.addEventListener("keydown", (event) => {
    const act = acts[event.key];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act(event.shiftKey);
  });
}

/** Calls `draw` when `target` is first shown, and whenever its width changes. */
export function onWidth(target: HTMLElement, draw: (width: number) => void): ResizeObserver {
  let drawn = 0;
  const observer = new ResizeObserver(() => {
    if (target.clientWidth === 0 || target.clientWidth === drawn) return;
    drawn = target.clientWidth;
    // Drawing changes the height, which the observer must not see while it is being served.
    setTimeout(() => draw(drawn));
  });
  observer.observe(target);
  return observer;
}
