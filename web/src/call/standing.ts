import { Component, input } from '@angular/core';
import { RouterLink } from '@angular/router';
import { Note } from '../ui/note';
import { Text } from '../ui/text';
import { Ago } from '../ui/time';
import { type Call, decidable, sentence } from './words';

/** Says how a call stands and why: the rule that stopped it, and what people have decided. */
@Component({
  selector: 'cs-standing',
  imports: [Ago, Note, RouterLink, Text],
  host: { class: 'stack tight' },
  template: `
    @let c = call();
    @if (c.changed && decidable(c)) {
      <cs-note tone="warn"><strong>Asked again.</strong> {{ c.changed }} Nothing has run.</cs-note>
    }
    @if (c.status === 'unknown') {
      <cs-note tone="odd">
        <strong>This may or may not have happened.</strong> The call started, and no answer came back. Check the system
        that it writes to. The gate will not run it again by itself.
      </cs-note>
    } @else if (headings[c.status]; as heading) {
      <cs-note [tone]="c.status === 'pending' ? (c.taint ? 'warn' : 'quiet') : 'bad'">
        <strong>{{ heading }}</strong>&ngsp;<cs-text [value]="sentence(c.reason)" />
        @if (c.rule) {
          &ngsp;<span class="muted small">Rule&nbsp;<cs-text class="mono" [value]="c.rule" /></span>
        }
      </cs-note>
    } @else if (c.status === 'expired') {
      <cs-note tone="quiet"><strong>Expired.</strong> Nobody decided in time, so nothing ran.</cs-note>
    }
    @if (c.observed) {
      <cs-note tone="warn">
        <strong>Only observe mode let this through.</strong> The verdict was {{ c.observed }}.
      </cs-note>
    }
    @if (c.taint && decidable(c) && !c.rule?.startsWith('taint:')) {
      <cs-note tone="warn">
        <strong>This run has read untrusted content,</strong> which may be steering the model.
      </cs-note>
    }
    @if (c.private && decidable(c)) {
      <cs-note tone="warn"><strong>This run has seen private data.</strong> Check that none leaves here.</cs-note>
    }
    @if (c.edited_by) {
      <cs-note tone="info"
        ><strong>Edited by {{ c.edited_by }}.</strong> These are not the model’s own arguments.</cs-note
      >
    }
    @if (decidable(c)) {
      @for (signers of c.signers; track $index) {
        <cs-note tone="info">
          It takes {{ signers.quorum && signers.quorum > 1 ? signers.quorum + ' approvals' : 'one approval' }}
          {{ signers.approvers?.length ? 'from ' + signers.approvers?.join(', ') : '' }}
          {{ signers.not_self ? '(not from the person for whom the agent acts)' : '' }}
        </cs-note>
      }
    }
    @for (approval of c.approvals; track $index) {
      <cs-note [tone]="approval.approve ? 'good' : 'quiet'">
        <strong>{{ approval.approve ? (approval.override ? 'Overridden' : 'Approved') : 'Declined' }}</strong>
        by {{ approval.by }}, <cs-ago [time]="approval.at" />. {{ approval.approve ? '' : 'Nothing ran.' }}
        <cs-text [value]="approval.reason" />
      </cs-note>
    }
    @if (c.settled; as settled) {
      <cs-note tone="info">
        <strong>Settled</strong> by {{ settled.by }}: it {{ settled.approve ? 'took' : 'did not take' }} effect.
        <cs-text [value]="settled.reason" />
      </cs-note>
    }
    @if (c.undone_by) {
      <cs-note tone="info"
        ><strong>Undone.</strong>&ngsp;<a [routerLink]="['/calls', c.undone_by]">See the undo</a></cs-note
      >
    }
  `,
})
export class Standing {
  readonly call = input.required<Call>();

  protected readonly decidable = decidable;
  protected readonly sentence = sentence;
  protected readonly headings: Partial<Record<Call['status'], string>> = {
    pending: 'Why you are asked:',
    blocked: 'Blocked. Nothing ran.',
    denied: 'Denied. Nothing ran.',
    invalid: 'Invalid. Nothing ran.',
  };
}
