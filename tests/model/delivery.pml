/*
 * Delivery, acknowledgement and restore, as a model for Spin (https://spinroot.com).
 *
 * One sender sends a few messages to one recipient through the relay. Spin tries every order of the steps below, with
 * every placing of a bounded number of faults, and checks the properties in each. test_delivery.py runs it,
 * and `python -m tests.model NAME=VALUE ...` runs it with other bounds and prints the trace of any violation.
 *
 * HOW TO READ IT
 *
 * Each process is a loop, `do :: guard -> step :: guard -> step od`. Any step whose guard is true may come next, and
 * one that could come may be put off for as long as anything else can happen. Nothing comes between the parts of an
 * `atomic` or a `d_step`. Within a step, `if :: a :: b fi` tries each branch that is possible, and `(c -> a : b)` is
 * C's `c ? a : b`. A set of messages is a number with a bit for each: 1 is the oldest, then 2, then 4.
 *
 * The steps come first, by party. The processes at the end say when each may happen. `printf` only words a trace.
 *
 * STEPS                     Paths are under agent_bridge/.
 *
 *   save                    client/mailbox/sending.py      _save_and_relay
 *   pick                    client/sync/outbound.py        _send_due, with next_due in storage/tables/outbox.py
 *   post                    client/sync/outbound.py        _send
 *   sender_asks             client/sync/exchange.py        with_reports
 *   sender_absorbs          client/sync/inbound.py         absorb, with deliveries.py and storage/tables/outbox.py
 *   recipient_asks          client/sync/exchange.py        with_reports, for reporter.py and poller.py
 *   recipient_stores        client/sync/inbound.py         absorb, with add in storage/tables/messages.py
 *   recipient_notes_acks    client/sync/exchange.py        _absorb
 *   take, print             client/mailbox/listener.py     take_within, with storage/tables/inbox.py
 *   confirm                 client/mailbox/listener.py     record_read
 *   serve, start_reply      relay/service.py               send, sync and open_poll
 *   apply_seen              relay/service.py               _record_contact
 *   accept_envelope         relay/queues.py                accept
 *   acknowledge             relay/queues.py                acknowledge
 *   fill_mail, fill_news    relay/updates.py               update_for, with advance_past in polls.py
 *   back_up, restore        The operator's, as in docs/team-relay.md under "Backup and upgrade"
 *
 * PROPERTIES
 *
 *   nothing_is_lost         Once all is quiet, the agent has been shown every message that `send` reported.
 *   sender_is_told          By then the sender knows it, and neither the outbox nor the queue holds a message.
 *   stored_once             The recipient's journal never gets a message twice.
 *   shown_once              Nor does its agent.
 *   shown_in_order          The agent is shown the messages in the order in which they were saved.
 *   receipts_are_true       `relayed`, `delivered` and `read` are never claimed before they have happened.
 *   (no acceptance cycle)   Every run does become quiet, so the first two are checked in every run.
 *
 * LIMITS OF THE PRODUCT, which the properties allow for. Each is marked LIMIT where it applies.
 *
 *   1. A message is shown again if the listener dies between printing and confirming it (docs/architecture.md).
 *   2. A restore can lose a `read` receipt. The sender then sees `delivered` for good.
 *   3. If a reply from before a restore is stored after it, mail or a receipt can wait until the polls are renewed,
 *      which takes up to 30 minutes. -DRENEWALS=0 shows how.
 *
 * The limits in docs/team-relay.md about rosters, and about a sender that has left, are outside the model: both peers
 * are in every backup, and stay. The one about replayed requests is inside it, as the stray request.
 *
 * RULES. -DNO_<RULE> takes one out, at the place where it applies. test_delivery.py lists what each protects.
 */

/* ---- Bounds ---- */

#ifndef MESSAGES
#define MESSAGES 2      /* At most 3. */
#endif
#ifndef FAULTS
#define FAULTS 1        /* Crashes, lost requests, lost replies and broken polls. */
#endif
#ifndef RESTORES
#define RESTORES 1      /* Each is of a backup that was taken at any moment since the last restore. */
#endif
#ifndef SYNCS
#define SYNCS 0         /* Commands that fetch beside the poll, such as `status`, or the sync before a `send`. */
#endif
#ifndef STRAYS
#define STRAYS 0        /* Requests that are repeated, or that arrive after their caller has given up. */
#endif
#ifndef SLOW
#define SLOW 1          /* How many of the four links may hold a slow update at one time. 4 is no bound. */
#endif
#ifndef RENEWALS
#define RENEWALS RESTORES   /* How often the polls may have to run out before everything has arrived. */
#endif

/* ---- Sets of messages ---- */

#define Set(name)       unsigned name : MESSAGES
#define ALL             ((1 << MESSAGES) - 1)
#define oldest(set)     ((set) & -(set))
#define newest(set)     ((set) >= 4 -> 4 : ((set) >= 2 -> 2 : (set)))
#define older_than(one) ((one) - 1)
#define place(one)      ((one) >> 1)    /* Its index in an array. */
#define within(a, b)    (((a) & ~(b)) == 0)
#define add(set, more)  set = set | (more)
#define drop(set, less) set = set & ~(less)

/* ---- What is on disk, and survives a crash ---- */

/* The sender's journal. A message is in the outbox while it is `due` or `relayed`. */
Set(due); Set(relayed);
Set(told_delivered); Set(told_read);

typedef Database {
    Set(known);                 /* The ids that the relay remembers, even after delivery. */
    Set(queued);                /* The recipient's queue. */
    Set(delivered); Set(read);  /* The receipts. One that is `read` is in both. */
    Set(news);                  /* The receipts that the sender has yet to report as `seen`. */
    byte seq[MESSAGES]          /* Of what is queued. */
};
Database db, backup;
byte last_seq;
bool has_backup;

/* The recipient's journal. */
Set(stored); Set(confirmed);
Set(report_due);                /* Confirmed, and the relay is yet to be told. */
byte rank[MESSAGES];            /* The seq with which an unread message came. The listener sorts by it. */

/* ---- What is in memory, and is lost in a crash ---- */

Set(picked);                    /* The sender's message between `pick` and `post`. */
Set(mail_acks);                 /* What the recipient has yet to acknowledge, */
Set(read_acks);                 /* and the part of that which it had read when it came again. */
Set(taken);                     /* The listener's message between taking and confirming. */

/* ---- The network ---- */

/* Each peer has one link for requests and one for its poll, and the two run side by side. */
#define SENDER_REQUEST    0
#define SENDER_POLL       1
#define RECIPIENT_REQUEST 2
#define RECIPIENT_POLL    3

/* The fields of a call and of an update are those of docs/wire-format.md. */
typedef Call {
    bool is_senders;
    Set(envelope); Set(expects);
    Set(acks); Set(acks_read)   /* The second is the part of the first whose state is `read`. */
};
Call stray;                     /* A copy of a request that arrives at any later time. Nobody reads its reply. */
bool has_stray;

typedef Link {
    /* The update that is on its way to the peer, or that the peer has yet to store. */
    bool has_update;
    bool forgotten;
    Set(accepted);              /* The envelope, if the reply has a `seq`. */
    Set(mail);
    Set(delivered); Set(read);
    Set(acks); Set(acks_read);  /* What the request that it answers carried. */

    /* The relay's side of a poll. */
    bool is_open;
    byte cursor;

    byte mail_seq[MESSAGES]
};
Link link[4];

/* The news that the sender's open poll has carried. It stands for the cursor over receipts: a receipt that changes
   gets a seq beyond that cursor, and here leaves this set. */
Set(streamed);

#define of_sender(n) (n <= SENDER_POLL)
#define is_poll(n)   (n == SENDER_POLL || n == RECIPIENT_POLL)
#define is_free(n)   (!link[n].has_update && !link[n].is_open)

/* ---- What only the properties know ---- */

Set(reported);                  /* `send` has said that it went, or that it is saved and will go. */
Set(committed);                 /* It has been on the relay's disk at some time. */
Set(shown);
Set(may_show_again);            /* Limit 1. */
bool was_restored;              /* Limits 2 and 3. */

byte faults = FAULTS, strays = STRAYS, restores = RESTORES, syncs = SYNCS, renewals = RENEWALS;

/* Each property is a variable, so that Spin names the one that fails. -DONLY=<property> ignores the others. */
bool nothing_is_lost = true, sender_is_told = true, stored_once = true;
bool shown_once = true, shown_in_order = true, receipts_are_true = true;
#ifdef ONLY
#define check(property, condition) property = (condition); assert(ONLY); property = true
#else
#define check(property, condition) property = (condition); assert(property)
#endif

/* ---- Helpers ---- */

/* Scratch values. They are zero between steps, or equal states would count as different ones. */
byte i, some, first;
byte l;                         /* The link that this step is about. */
Call call;                      /* The request that this step makes. */
bool is_sync;                   /* It is a `sync` that fetches. */

#define each_message(body) for (i : 0 .. MESSAGES - 1) { body }; i = 0

/* Set `first` to the member of a set that has the lowest seq. Of two that are equal, it is the older. */
#define find_first(set, seqs) \
    first = oldest(set); \
    each_message(first = (((set) & (1 << i)) && seqs[i] < seqs[place(first)] -> 1 << i : first))

inline copy_call(from, to) {
    to.is_senders = from.is_senders;
    to.envelope = from.envelope; to.expects = from.expects;
    to.acks = from.acks; to.acks_read = from.acks_read
}

inline clear_call(one) {
    one.is_senders = false;
    one.envelope = 0; one.expects = 0;
    one.acks = 0; one.acks_read = 0
}

inline clear_update(n) {
    link[n].has_update = false; link[n].forgotten = false;
    link[n].accepted = 0; link[n].mail = 0;
    link[n].delivered = 0; link[n].read = 0;
    link[n].acks = 0; link[n].acks_read = 0;
    each_message(link[n].mail_seq[i] = 0)
}

/* The relay ends a poll. An update that is already on its way still arrives. */
inline end_poll(n) {
    link[n].is_open = false;
    link[n].cursor = 0;
    streamed = (n == SENDER_POLL -> 0 : streamed)
}

inline cut(n) {
    printf("link %d is cut\n", n);
    clear_update(n);
    end_poll(n)
}

/* ---- The sender ---- */

/* Saving early rules out no run, since `pick` can be put off. So all the messages are saved first. */
inline save() {
    reported = ALL;
    due = ALL
}

#ifdef NO_RECORD_BEFORE_NEXT_SEND
Set(unrecorded);                /* The relay has taken it, and this process knows, but the journal still says `due`. */
#define sendable (due & ~unrecorded)
#else
#define sendable due
#endif

#ifdef NO_OLDEST_FIRST
#define next_to_send newest(sendable)
#else
#define next_to_send oldest(sendable)
#endif

/* `outbox.lock` is held from here until the reply is in the journal, however late that is. */
inline pick() {
    picked = next_to_send;
    printf("sender picks %d\n", picked)
}

inline sender_asks(n) {
    l = n;
    call.is_senders = true;
    call.expects = newest(relayed)
}

/* Older messages may have become due again since `pick`, and `expects` would no longer name them. */
#ifdef NO_PICK_AGAIN
#define is_overtaking false
#else
#define is_overtaking (picked != next_to_send)
#endif

inline post() {
    call.envelope = picked;
    picked = 0;
    sender_asks(SENDER_REQUEST)
}

/* This is one transaction. */
inline sender_absorbs(n) {
    printf("sender stores, from link %d: accepted %d, stubs %d, delivered %d, read %d, forgotten %d\n",
        n, link[n].accepted, link[n].mail, link[n].delivered, link[n].read, link[n].forgotten);
#ifdef NO_RECORD_BEFORE_NEXT_SEND
    add(unrecorded, link[n].accepted);
    link[n].accepted = 0;
#endif
    /* A stub says the same as the reply to a `send`. */
    some = (link[n].accepted | link[n].mail) & due;
    drop(due, some);
#ifndef NO_KEEP_UNTIL_DELIVERED
    add(relayed, some);
#endif
    add(told_delivered, link[n].delivered);
    add(told_read, link[n].read);
    drop(due, told_delivered);
    drop(relayed, told_delivered);
    check(receipts_are_true, within(some, committed) && within(told_delivered, stored) && within(told_read, shown));
#ifndef NO_RESEND_WHEN_FORGOTTEN
    some = (link[n].forgotten -> relayed : 0);
    add(due, some);
    drop(relayed, some);
#endif
    some = 0;
    clear_update(n)
}

inline sender_dies() {
    printf("sender dies\n");
    picked = 0;
    cut(SENDER_REQUEST);
    cut(SENDER_POLL)
}

/* ---- The recipient ---- */

#define owed (mail_acks | report_due)

/* A request carries all that is owed, or only the oldest or the newest. So acks can be late, and in any order. */
inline recipient_asks(n) {
    l = n;
    if
    :: call.acks = owed
    :: owed != oldest(owed) -> call.acks = oldest(owed)
    :: owed != oldest(owed) -> call.acks = newest(owed)
    fi;
    call.acks_read = call.acks & (read_acks | report_due)
}

/* The journal puts equal ranks in the order of storing, and `find_first` in the order of saving. So a message that is
   stored after a newer one gets a higher rank here. */
#define is_overtaken(m) ((stored & ~some & ~confirmed) >= (2 << m))
#define rank_from(floor, seq, m) (seq > floor -> seq : floor + is_overtaken(m))

inline recipient_stores() {
    printf("recipient stores, from link %d: mail %d\n", l, link[l].mail);
#ifdef NO_DROP_REPEATS
    some = link[l].mail;
#else
    some = link[l].mail & ~stored;
#endif
    check(stored_once, (some & stored) == 0);
#ifndef NO_RANK_AFTER_UNREAD
    /* Nothing sorts before unread mail that was stored earlier. `first` is the highest rank of that. */
    each_message(first = (rank[i] > first -> rank[i] : first));
#endif
    add(stored, some);
    each_message(rank[i] = (some & (1 << i) -> rank_from(first, link[l].mail_seq[i], i) : rank[i]));
    first = 0;
    some = 0
}

/* The acks that the request carried are done with, and the update's mail is owed new ones. */
inline recipient_notes_acks() {
    drop(report_due, link[l].acks_read);
    mail_acks = (mail_acks & ~link[l].acks) | link[l].mail;
    read_acks = (read_acks & ~link[l].acks) | (link[l].mail & confirmed);
    clear_update(l)
}

inline take() {
    some = stored & ~confirmed;
    find_first(some, rank);
    taken = first;
    some = 0;
    first = 0
}

inline print() {
    printf("agent is shown %d\n", taken);
    check(shown_once, within(taken & shown, may_show_again));
    check(shown_in_order, within(older_than(taken), shown));
    drop(may_show_again, taken);
    add(shown, taken)
}

inline confirm() {
    printf("listener confirms %d\n", taken);
    add(confirmed, taken);
    add(report_due, taken);
    rank[place(taken)] = 0
}

inline recipient_dies() {
    printf("recipient dies\n");
    add(may_show_again, taken & shown);     /* LIMIT 1 */
    taken = 0;
    mail_acks = 0; read_acks = 0;
    cut(RECIPIENT_REQUEST);
    cut(RECIPIENT_POLL)
}

/* ---- The relay. All that it does for one request is one transaction. ---- */

/* `seen` clears the news only of a receipt that the sender has stored in the state which it has now. */
#ifdef NO_STORE_BEFORE_SEEN
#define seen_as_they_are db.news
#else
#define seen_as_they_are ((told_delivered & ~db.read) | told_read)
#endif

/* `seen` gets no request of its own. The model does not track which receipts the sender's memory holds. It lets any
   request carry any that are stored, or none, which covers every way of being late or lost. */
inline apply_seen() {
    do
    :: db.news & seen_as_they_are -> drop(db.news, oldest(db.news & seen_as_they_are))
    :: break
    od;
    streamed = streamed & db.news
}

#define is_forgotten (!within(call.expects, db.known))
#ifdef NO_REFUSE_WHEN_FORGOTTEN
#define acceptable call.envelope
#else
#define acceptable (is_forgotten -> 0 : call.envelope)
#endif

inline accept_envelope() {
    last_seq++;
    db.seq[place(call.envelope)] = last_seq;
    add(db.known, call.envelope);
    add(db.queued, call.envelope);
    add(committed, call.envelope)
}

/* A receipt only moves forward, and an ack of an id that the relay does not know is dropped. */
inline acknowledge() {
    drop(db.queued, call.acks);
    each_message(db.seq[i] = (db.queued & (1 << i) -> db.seq[i] : 0));
    some = db.known & ((call.acks & ~db.delivered) | (call.acks_read & ~db.read));
    add(db.delivered, some);
    add(db.read, some & call.acks_read);
    add(db.news, some);
    drop(streamed, some);
    some = 0;
    check(receipts_are_true, within(db.delivered, stored) && within(db.read, shown))
}

/* The reply to a `send` also has the receipt of that message, which may be a repeat. */
inline start_reply() {
    link[l].has_update = true;
    link[l].is_open = is_poll(l);
    link[l].forgotten = is_forgotten;
    link[l].accepted = acceptable;
    link[l].delivered = link[l].accepted & db.delivered;
    link[l].read = link[l].accepted & db.read;
    link[l].acks = call.acks;
    link[l].acks_read = call.acks_read
}

inline serve() {
    if
    :: call.is_senders ->
        printf("relay serves sender: envelope %d, expects %d\n", call.envelope, call.expects);
        apply_seen()
    :: else ->
        printf("relay serves recipient: acks %d, read %d\n", call.acks, call.acks_read);
        d_step { acknowledge() }
    fi;
    if
    :: d_step { !within(acceptable, db.known) -> accept_envelope() }
#ifdef NO_COMMIT_BEFORE_ANSWERING
    /* The answer is out, and the relay dies before its commit. */
    :: !within(acceptable, db.known) && faults > 0 -> faults--; end_poll(SENDER_POLL); end_poll(RECIPIENT_POLL)
#endif
    :: else
    fi
}

#define if_past(n, m)  (m < MESSAGES && db.seq[m % MESSAGES] > link[n].cursor -> 1 << m : 0)
#define past_cursor(n) (db.queued & (if_past(n, 0) | if_past(n, 1) | if_past(n, 2)))

/* The recipient's page has its queue in the order of seq, and may end after any item. */
inline fill_mail() {
    do
    :: d_step {
        past_cursor(l) ->
        some = past_cursor(l);
        find_first(some, db.seq);
        add(link[l].mail, first);
        link[l].cursor = db.seq[place(first)];
        link[l].mail_seq[place(first)] = link[l].cursor;
#ifdef NO_QUEUE_UNTIL_ACKNOWLEDGED
        drop(db.queued, first);
#endif
        some = 0;
        first = 0
    }
    :: link[l].mail || !past_cursor(l) -> break
    od;
    /* Only a poll keeps its cursor. Every other request starts at the head of the queue. */
    link[l].cursor = (link[l].is_open -> link[l].cursor : 0)
}

/* Once a message is out of the outbox, its stub does nothing. */
#define useful_stubs (db.known & (due | relayed))

/* The sender's page has the news, and a stub of each of its own messages until it acknowledges that. Those acks are as
   lazy as `seen`, so the page may have the stub of any message that the relay knows. */
inline fill_news() {
    d_step {
        link[l].delivered = (is_poll(l) -> db.news & ~streamed : db.news);
        link[l].read = link[l].delivered & db.read;
        streamed = (is_poll(l) -> db.news : streamed)
    };
    do
    :: useful_stubs & ~link[l].mail -> add(link[l].mail, oldest(useful_stubs & ~link[l].mail))
    :: useful_stubs & ~link[l].mail -> add(link[l].mail, newest(useful_stubs & ~link[l].mail))
    :: link[l].has_update || link[l].delivered || (link[l].mail & due) -> break
    od
}

inline fill_page() {
    if
    :: of_sender(l) -> fill_news()
    :: else -> fill_mail()
    fi;
    link[l].has_update = true
}

/* ---- Backup and restore ---- */

#ifdef NO_SEQ_FROM_CLOCK
byte backup_last_seq;
#endif

/* The backup counts every receipt as not yet `seen`. That rules out no run, since the sender's next request
   may report them again, and it makes for far fewer different backups. */
inline back_up() {
    printf("backup\n");
    backup.known = db.known; backup.queued = db.queued;
    backup.delivered = db.delivered; backup.read = db.read;
    each_message(backup.seq[i] = db.seq[i]);
#ifdef NO_SEQ_FROM_CLOCK
    backup_last_seq = last_seq;
#endif
    has_backup = true
}

/* The relay is stopped for it, which ends the polls. Replies and a stray request that are on their way still arrive.
   A seq is never below the time, so `last_seq` does not go back. */
inline restore() {
    printf("restore\n");
    db.known = backup.known; db.queued = backup.queued;
    db.delivered = backup.delivered; db.read = backup.read; db.news = backup.delivered;
    each_message(db.seq[i] = backup.seq[i]);
#ifdef NO_SEQ_FROM_CLOCK
    last_seq = backup_last_seq;
#endif
    end_poll(SENDER_POLL);
    end_poll(RECIPIENT_POLL);
    was_restored = true
}

inline discard_backup() {
    backup.known = 0; backup.queued = 0;
    backup.delivered = 0; backup.read = 0;
    each_message(backup.seq[i] = 0);
    has_backup = false
}

/* ---- The processes, which say when each step may happen ---- */

#define sender_can_ask (is_free(SENDER_REQUEST) && !picked)
#define is_listening(n) (link[n].is_open && !link[n].has_update)
#define slow_updates (link[0].has_update + link[1].has_update + link[2].has_update + link[3].has_update)

/* A request is made and served in one step, unless it becomes the stray. Its reply is stored at once, or is slow, and
   is then stored at any later time. So the sender's record that the relay took a message may be late too. */
active proctype traffic() {
end:
    do
    :: atomic {
        if
        :: picked && !is_overtaking -> post()
        :: is_free(SENDER_POLL) -> sender_asks(SENDER_POLL)
        :: is_free(RECIPIENT_POLL) -> recipient_asks(RECIPIENT_POLL)
        :: is_free(RECIPIENT_REQUEST) && owed -> recipient_asks(RECIPIENT_REQUEST)
#if SYNCS
        :: sender_can_ask && syncs > 0 -> syncs--; is_sync = true; sender_asks(SENDER_REQUEST)
        :: is_free(RECIPIENT_REQUEST) && syncs > 0 -> syncs--; is_sync = true; recipient_asks(RECIPIENT_REQUEST)
#endif
        /* An open poll has more to say. */
        :: is_listening(SENDER_POLL) && ((db.news & ~streamed) || (db.known & due)) -> l = SENDER_POLL; goto page
        :: is_listening(RECIPIENT_POLL) && past_cursor(RECIPIENT_POLL) -> l = RECIPIENT_POLL; goto page
#if SLOW
        /* A slow update arrives. */
        :: link[SENDER_REQUEST].has_update -> l = SENDER_REQUEST; goto absorb
        :: link[SENDER_POLL].has_update -> l = SENDER_POLL; goto absorb
        :: link[RECIPIENT_REQUEST].has_update -> l = RECIPIENT_REQUEST; goto absorb
        :: link[RECIPIENT_POLL].has_update -> l = RECIPIENT_POLL; goto absorb
#endif
        fi;

        /* The request travels. */
        if
        :: true
#if FAULTS
        :: faults > 0 -> faults--; printf("a request on link %d is lost\n", l); goto done
#endif
#if STRAYS
        /* The real relay refuses a request that it has had before, unless a restore has made it forget. */
        :: strays > 0 && !has_stray ->
            d_step { strays--; printf("a request on link %d strays\n", l); has_stray = true; copy_call(call, stray) };
            if
            :: true                 /* It is repeated. */
            :: true -> goto done    /* It is delayed. */
            fi
#endif
        fi;
        serve();
        d_step { start_reply() };
page:
        if
        :: is_poll(l) || is_sync -> fill_page()
        :: else
        fi;

        /* The update travels. */
        if
        :: true
#if SLOW
        :: slow_updates <= SLOW -> printf("the update on link %d is slow\n", l); goto done
#endif
#if FAULTS
        :: faults > 0 -> d_step { faults--; cut(l) }; goto done
#endif
        fi;
absorb:
        if
        :: d_step { of_sender(l) -> sender_absorbs(l) }
        :: d_step { !of_sender(l) -> recipient_stores(); recipient_notes_acks() }
#if FAULTS
        /* Those are two transactions, and the process may die between them. */
        :: d_step { !of_sender(l) && faults > 0 -> recipient_stores(); faults--; recipient_dies() }
#endif
        fi;
done:
        l = 0;
        d_step { clear_call(call); is_sync = false }
    }
#if STRAYS
    :: atomic {
        d_step { has_stray -> copy_call(stray, call); clear_call(stray); has_stray = false };
        serve();
        d_step { clear_call(call) }
    }
#endif
#ifdef NO_STORE_BEFORE_ACKNOWLEDGING
    :: d_step {
        !within(link[RECIPIENT_POLL].mail, stored | db.delivered | mail_acks) ->
        add(mail_acks, link[RECIPIENT_POLL].mail)
    }
#endif
    od
}

active proctype sender() {
    d_step { save() };
end:
    do
    :: d_step { sender_can_ask && sendable -> pick() }
    :: d_step { picked && is_overtaking -> picked = 0 }
#ifdef NO_RECORD_BEFORE_NEXT_SEND
    :: d_step { unrecorded -> add(relayed, unrecorded & due); drop(due, unrecorded); unrecorded = 0 }
#endif
    od
}

/* Taking writes nothing, so it is one step with printing. A batch is several of these in a row. */
active proctype listener() {
end:
    do
#ifdef NO_CONFIRM_AFTER_PRINTING
    :: d_step { !taken && stored != confirmed -> take(); confirm() }
    :: d_step { taken -> print(); taken = 0 }
#else
    :: d_step { !taken && stored != confirmed -> take(); print() }
    :: d_step { taken -> confirm(); taken = 0 }
#endif
    od
}

active proctype mishaps() {
end:
    do
#if FAULTS
    :: d_step { faults > 0 && link[SENDER_POLL].is_open -> faults--; cut(SENDER_POLL) }
    :: d_step { faults > 0 && link[RECIPIENT_POLL].is_open -> faults--; cut(RECIPIENT_POLL) }
    :: d_step { faults > 0 -> faults--; sender_dies() }
    :: d_step { faults > 0 -> faults--; recipient_dies() }
    /* The relay dies, and every connection with it. */
    :: d_step {
        faults > 0 ->
        faults--;
        cut(SENDER_REQUEST); cut(SENDER_POLL); cut(RECIPIENT_REQUEST); cut(RECIPIENT_POLL)
    }
#endif
#if RESTORES
    :: d_step { restores > 0 && !has_backup -> back_up() }
    :: d_step { has_backup -> restores--; restore(); discard_backup() }
#endif
    /* A run need not use up its bounds. */
    :: d_step {
        (faults || strays || restores || syncs) && !has_backup ->
        faults = 0; strays = 0; restores = 0; syncs = 0
    }
    od
}

/* ---- The end of a run ---- */

/* LIMIT 2 is the last clause. */
#define all_are_told (told_delivered == ALL && !due && !relayed && !db.queued && (told_read == ALL || was_restored))

/* `timeout` is true when no other process can take a step. The label `accept` makes Spin report any run that goes
   round in a circle while this process waits, which is any run that never becomes quiet. */
active proctype judge() {
accept:
    do
    :: atomic {
        timeout ->
        if
#if RESTORES && RENEWALS
        /* LIMIT 3: each new poll names `expects` again, and starts at the head of its queue. */
        :: was_restored && renewals > 0 && !(shown == ALL && all_are_told) ->
            d_step { renewals--; printf("polls run out\n"); end_poll(SENDER_POLL); end_poll(RECIPIENT_POLL) }
#endif
        :: else ->
            check(nothing_is_lost, shown == reported);
            check(sender_is_told, all_are_told);
            break
        fi
    }
    od
}
