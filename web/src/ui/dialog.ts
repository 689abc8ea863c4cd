import { booleanAttribute, Component, type ElementRef, input, signal, viewChild } from '@angular/core';
import { Problem } from './note';
import { Task } from './task';

/** Reads a named field of a submitted form. */
export type Fields = (name: string) => string;

/** Returns the fields of the form that an event came from. */
export function fieldsOf(event: Event): Fields {
  event.preventDefault();
  const data = new FormData(event.currentTarget as HTMLFormElement);
  return (name) => {
    const value = data.get(name);
    return typeof value === 'string' ? value : '';
  };
}

/** A modal form. It closes once its action succeeds; otherwise it shows the error and keeps what was typed. */
@Component({
  selector: 'cs-dialog',
  imports: [Problem],
  template: `
    <dialog #dialog [attr.aria-label]="heading()" (close)="isOpen.set(false)">
      <form #form class="stack" (submit)="submit($event)">
        <h2>{{ heading() }}</h2>
        <ng-content />
        <cs-problem [error]="task.error()" />
        <footer class="row">
          <button type="button" class="button" (click)="close()">{{ cancel() }}</button>
          @if (confirm()) {
            <button class="button" [class]="danger() ? 'danger' : 'primary'" [disabled]="task.busy()">
              {{ confirm() }}
            </button>
          }
        </footer>
      </form>
    </dialog>
  `,
})
export class Dialog {
  readonly heading = input.required<string>();
  readonly confirm = input('');
  readonly cancel = input('Cancel');
  readonly danger = input(false, { transform: booleanAttribute });
  /** Keeps it open after its action, which then shows an answer in it. */
  readonly stays = input(false, { transform: booleanAttribute });
  readonly action = input<(fields: Fields) => Promise<unknown>>();
  readonly isOpen = signal(false);

  protected readonly task = new Task();
  private readonly dialog = viewChild.required<ElementRef<HTMLDialogElement>>('dialog');
  private readonly form = viewChild.required<ElementRef<HTMLFormElement>>('form');

  open(): void {
    this.form().nativeElement.reset();
    this.task.error.set(undefined);
    this.isOpen.set(true);
    this.dialog().nativeElement.showModal();
  }

  close(): void {
    this.dialog().nativeElement.close();
  }

  protected async submit(event: Event): Promise<void> {
    const [fields, action, dialog, stays] = [fieldsOf(event), this.action(), this.dialog().nativeElement, this.stays()];
    if (action && (await this.task.run(() => action(fields))) && !stays) dialog.close();
  }
}
