import type { Schema } from '../api/client';
import { isObject } from '../api/json';
import { words } from '../ui/format';
import type { Tone } from '../ui/note';

/** A call as people see it. */
export type Call = Schema['Call'];

/** How one of the gate's words is shown. */
export interface Look {
  label: string;
  tone: Tone;
}

const looks: Record<'status' | 'risk' | 'origin' | 'health', Record<string, Look>> = {
  status: {
    ok: { label: 'Ran', tone: 'good' },
    error: { label: 'Failed', tone: 'bad' },
    invalid: { label: 'Invalid', tone: 'quiet' },
    denied: { label: 'Denied', tone: 'bad' },
    blocked: { label: 'Blocked', tone: 'bad' },
    pending: { label: 'Pending', tone: 'warn' },
    approved: { label: 'Not started', tone: 'info' },
    running: { label: 'Running', tone: 'info' },
    declined: { label: 'Declined', tone: 'quiet' },
    expired: { label: 'Expired', tone: 'quiet' },
    unknown: { label: 'Unknown', tone: 'odd' },
  },
  risk: {
    read: { label: 'Read', tone: 'quiet' },
    reversible: { label: 'Reversible', tone: 'info' },
    irreversible: { label: 'Irreversible', tone: 'warn' },
    external: { label: 'External', tone: 'odd' },
  },
  origin: {
    request: { label: 'From the user’s request', tone: 'good' },
    operator: { label: 'On the trusted list', tone: 'good' },
    trusted: { label: 'From a trusted result', tone: 'good' },
    link: { label: 'A link in untrusted content', tone: 'warn' },
    untrusted: { label: 'From untrusted content', tone: 'bad' },
    nowhere: { label: 'Nobody vouched for it', tone: 'warn' },
  },
  health: {
    up: { label: 'Up', tone: 'good' },
    starting: { label: 'Starting', tone: 'warn' },
    down: { label: 'Down', tone: 'bad' },
  },
};

export type Vocabulary = keyof typeof looks;

/** Returns how a word is shown. One that this build does not know is shown as it is. */
export function look(vocabulary: Vocabulary, word: string): Look {
  return looks[vocabulary][word] ?? { label: words(word), tone: 'quiet' };
}

/** Writes the gate's reason, which is a clause, as a sentence. */
export function sentence(clause: string | undefined): string {
  return clause ? clause.charAt(0).toUpperCase() + clause.slice(1).replace(/(?<![.!?])$/, '.') : '';
}

/** Names a caller, and the person for whom it acts. */
export function who({ name, user }: Schema['Caller']): string {
  return user ? `${name} for ${user}` : name;
}

/** Hints in one line at what a call is about. It is for lists: nothing is decided from it. */
export function gist(call: { arguments?: unknown; destinations?: { value: string }[] }): string {
  const line = call.destinations?.length
    ? `to ${call.destinations.map((d) => d.value).join(', ')}`
    : Object.entries(isObject(call.arguments) ? call.arguments : {})
        .slice(0, 4)
        .map(([name, value]) => `${name}: ${typeof value === 'string' ? value : JSON.stringify(value)}`.slice(0, 160))
        .join(', ');
  return line.slice(0, 160).replace(/[\n\t]+/g, ' ');
}

/** Reports whether a person can still approve or deny a call. */
export function decidable({ status }: Call): boolean {
  return status === 'pending' || status === 'blocked';
}

/** Returns the page of a call: the inbox while it needs a person. */
export function pageOf(id: string, status: string | undefined): string[] {
  return [status === 'pending' || status === 'blocked' || status === 'unknown' ? '/inbox' : '/calls', id];
}
