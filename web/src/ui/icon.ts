import { Component, input } from '@angular/core';

const ring = 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z';
const paths = {
  inbox: 'M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5',
  chat: 'M4 5h16v11h-9l-4.5 4v-4H4z',
  runs: 'M6 4a2 2 0 1 0 0 4 2 2 0 0 0 0-4zM6 16a2 2 0 1 0 0 4 2 2 0 0 0 0-4zM6 8v8M12 6h8M12 12h5M12 18h8',
  chart: 'M4 4v16h16M9 16v-4M13.5 16V7M18 16v-6',
  audit: 'M6 3h8l5 5v13H6zM14 3v5h5M9.5 13h6M9.5 17h4',
  tools: 'M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9',
  check: 'M5 12.5l4.5 4.5L19 7',
  done: `${ring}M8 12.5l3 3 5-6`,
  close: 'M6 6l12 12M18 6L6 18',
  alert: 'M12 4l9.5 16h-19zM12 10v4.5M12 17.2v.1',
  info: `${ring}M12 11v5.5M12 7.8v.1`,
  block: `${ring}M5.7 5.7l12.6 12.6`,
  unknown: `${ring}M9.5 9.5a2.5 2.5 0 1 1 3.8 2.1c-.8.6-1.3 1-1.3 2M12 16.8v.1`,
  clock: `${ring}M12 7v5l3 2`,
  shield: 'M12 3l8 3v6c0 4.5-3.2 7.8-8 9-4.8-1.2-8-4.5-8-9V6zM8.5 12l2.5 2.5 4.5-5',
  back: 'M14.5 6l-6 6 6 6',
  next: 'M9.5 6l6 6-6 6',
  out: 'M10 4H5v16h5M15 8l4 4-4 4M19 12H9',
  stop: 'M8.5 3h7L21 8.5v7L15.5 21h-7L3 15.5v-7zM8.5 12h7',
  undo: 'M8 5L4 9l4 4M4 9h10.5a5 5 0 0 1 0 10H10',
  download: 'M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14',
  search: 'M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5L20 20',
  send: 'M12 19V5M6 11l6-6 6 6',
  plus: 'M12 5v14M5 12h14',
};

export type IconName = keyof typeof paths;

/** Draws an icon, which is decoration: words beside it carry the meaning. */
@Component({
  selector: 'cs-icon',
  template: `<svg viewBox="0 0 24 24" aria-hidden="true"><path [attr.d]="paths[name()]" /></svg>`,
})
export class Icon {
  readonly name = input.required<IconName>();

  protected readonly paths = paths;
}
