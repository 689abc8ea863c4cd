import type { Schema } from '../../api/client';

/** A length of time that the dashboard can show, in bars of an hour or a day. */
export interface Period {
  name: string;
  bars: number;
  unit: 'hour' | 'day';
}

export const day: Period = { name: '24 hours', bars: 24, unit: 'hour' };
export const periods: Period[] = [
  day,
  { name: '7 days', bars: 7, unit: 'day' },
  { name: '30 days', bars: 30, unit: 'day' },
];

const hourMs = 3_600_000;

/** Returns when each bar starts. Hours are the server's, and days the reader's. */
export function starts({ bars, unit }: Period, now: number): Date[] {
  const today = new Date(now);
  return Array.from({ length: bars }, (_, i) => {
    const ago = bars - 1 - i;
    return unit === 'hour'
      ? new Date((Math.floor(now / hourMs) - ago) * hourMs)
      : new Date(today.getFullYear(), today.getMonth(), today.getDate() - ago);
  });
}

/** Labels a bar. */
export function label({ unit }: Period, start: Date): string {
  return start.toLocaleString(
    undefined,
    unit === 'hour'
      ? { weekday: 'short', hour: '2-digit', minute: '2-digit', hourCycle: 'h23' }
      : { month: 'short', day: 'numeric' },
  );
}

/** Adds up one figure for each bar. */
export function sums(
  bars: Date[],
  hours: Schema['HourFigures'][],
  figure: (of: Schema['Figures']) => number,
): number[] {
  const values = bars.map(() => 0);
  for (const hour of hours) {
    const at = Date.parse(hour.hour);
    const i = Math.max(
      bars.findLastIndex((start) => start.getTime() <= at),
      0,
    );
    values[i] = (values[i] ?? 0) + figure(hour);
  }
  return values;
}
