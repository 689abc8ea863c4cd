import {
  booleanAttribute,
  Component,
  computed,
  effect,
  type ElementRef,
  inject,
  input,
  signal,
  viewChild,
} from '@angular/core';
import { Api, type Schema } from '../api/client';
import { pretty } from '../api/json';
import { Live } from '../api/live';
import { Session } from '../api/session';
import { Dialog, type Fields } from '../ui/dialog';
import { words } from '../ui/format';
import { Icon } from '../ui/icon';
import { Note, Problem } from '../ui/note';
import { escapeUnseen } from '../ui/reveal';
import { Task } from '../ui/task';
import { Text } from '../ui/text';
import { Toast } from '../ui/toast';
import { Arming, shortcut } from './arming';
import { Destinations } from './destinations';
import { CallView } from './view';
import { type Call, decidable, sentence, who } from './words';

/** Identifies what a person is asked. Make a new Request whenever it changes: then an open dialog closes too. */
export function versionOf(call: Call): string {
  return `${call.id} ${call.digest ?? ''} ${call.status}`;
}

/** A call with the decisions that a person can make on it. */
@Component({
  selector: 'cs-request',
  imports: [CallView, Destinations, Dialog, Icon, Note, Problem, Text],
  host: {
    class: 'card request',
    '[class.blocked]': 'call().status === "blocked"',
    '(document:keydown)': 'press($event)',
  },
  templateUrl: './request.html',
})
export class Request {
  readonly call = input.required<Call>();
  /** Lets keys decide. At most one request on a page may. */
  readonly keys = input(false, { transform: booleanAttribute });
  /** Is called once the server has taken a decision that ends the person's part. */
  readonly decided = input<(call: Call) => void>();

  private readonly api = inject(Api);
  private readonly live = inject(Live);
  private readonly toast = inject(Toast);
  protected readonly session = inject(Session);
  protected readonly arming = new Arming();
  protected readonly task = new Task();
  protected readonly ready = computed(() => this.arming.armed() && !this.task.busy());
  protected readonly editable = computed(() => escapeUnseen(pretty(this.call().arguments)));
  protected readonly decidable = decidable;
  protected readonly sentence = sentence;
  protected readonly who = who;

  private readonly denyDialog = viewChild<Dialog>('denyDialog');
  private readonly editDialog = viewChild<Dialog>('editDialog');
  private readonly allowDialog = viewChild<Dialog>('allowDialog');

  private readonly end = viewChild.required<ElementRef<Element>>('end');
  /** The buttons stay in view, so they say when part of the request is not. */
  protected readonly below = signal(false);

  constructor() {
    effect((onCleanup) => {
      const watcher = new IntersectionObserver((entries) => {
        for (const entry of entries) this.below.set(!entry.isIntersecting && entry.boundingClientRect.top > 0);
      });
      watcher.observe(this.end().nativeElement);
      onCleanup(() => {
        watcher.disconnect();
      });
    });
  }

  protected approve(): void {
    void this.task.run(() => this.decide({ approve: true }));
  }

  protected readonly deny = (fields: Fields) => this.decide({ approve: false, reason: fields('reason') });
  protected readonly allow = (fields: Fields) => this.decide({ approve: true, allow_for: fields('for') });
  protected readonly override = (fields: Fields) =>
    this.decide({ approve: true, override: true, reason: fields('reason') });

  protected readonly edit = async (fields: Fields) => {
    const { id, digest = '' } = this.call();
    await this.api.post('/v1/approvals/{id}/edit', { path: { id }, body: { digest, arguments_text: fields('json') } });
    this.toast.show('Edited. Look it over, then approve it.');
    this.live.refresh();
  };

  protected readonly settle = async (fields: Fields) => {
    const body = { took_effect: fields('effect') === 'yes', reason: fields('reason') };
    await this.ending(() => this.api.post('/v1/approvals/{id}/settle', { path: { id: this.call().id }, body }));
    this.toast.show('Settled.');
  };

  protected readonly withdraw = async (fields: Fields) => {
    const body = { reason: fields('reason') };
    await this.ending(() => this.api.post('/v1/approvals/{id}/withdraw', { path: { id: this.call().id }, body }));
    this.toast.show('Withdrawn. Nothing ran.');
  };

  protected press(event: KeyboardEvent): void {
    const key = this.keys() && this.session.has('approver') && decidable(this.call()) ? shortcut(event) : '';
    const pending = this.call().status === 'pending';
    const dialog = { d: this.denyDialog(), e: this.editDialog(), w: pending ? this.allowDialog() : undefined }[key];
    if (!dialog && !(key === 'a' && pending)) return;
    event.preventDefault();
    // A key that is held or hammered keeps the request disarmed.
    if (event.repeat || !this.ready()) this.arming.restart();
    else if (dialog) dialog.open();
    else this.approve();
  }

  private async decide(decision: Schema['Decision']): Promise<void> {
    const { id, digest, tool } = this.call();
    const call = await this.ending(() =>
      this.api.post('/v1/approvals/{id}', { path: { id }, body: { ...decision, digest } }),
    );
    const name = words(tool).slice(0, 60);
    if (!decision.approve) this.toast.show(`Declined: ${name}. Nothing ran.`);
    else if (decidable(call)) this.toast.show('Your approval is on record. The call needs another.');
    else {
      this.toast.show(`Approved: ${name}.`);
      void this.api.get('/v1/calls/{id}', { path: { id }, query: { wait: '3s' } }).then(
        ({ status, withdrawable }) => {
          if (withdrawable) this.toast.show(`${name} has not started. Until it does, you can withdraw it under Runs.`);
          else if (status !== 'ok' && status !== 'running')
            this.toast.show(`${name} was approved, but its status is now ${status}.`);
        },
        () => undefined,
      );
    }
  }

  /** The call's change may reach the page, and remove this component, before the answer does. */
  private async ending(send: () => Promise<Call>): Promise<Call> {
    const [decided, before] = [this.decided(), this.call()];
    try {
      const call = await send();
      if (!decidable(call)) decided?.(before);
      return call;
    } finally {
      this.live.refresh();
    }
  }
}
