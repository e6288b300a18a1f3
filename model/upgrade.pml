/*
 * One cell's lease while the format is raised. An old process judges a lease by its age, and refuses the new envelope.
 * A new holder renews the lease the old way until it has rewritten it in the new envelope, and then relies on its
 * tenure, which stays live here.
 */

#define LONG 2 /* ticks in a window */

mtype = { nobody, old_process, new_holder };

/* The bucket. A timer holds the ticks that are left. */
bool  raised;       /* format */
mtype owner = nobody;
bool  new_envelope;
byte  expiry;       /* timer: until the lease has run out by its own age */
byte  current;      /* the writers whose If-Match names the stored version, as a mask */

#define OLD    1
#define HOLDER 2
#define STRAY  4 /* a PUT that the holder has given up on */

/* The new holder's memory. */
byte window, put_window; /* timers */
bool rewritten;          /* so it no longer renews the lease, and needs no window */
bool stray, stray_envelope;

bool stolen;     /* an old process takes the cell while the new holder serves it */
bool unreadable; /* a lease is in the new envelope while old processes may still join */

inline store(who, envelope, writer) {
	owner = who;
	new_envelope = envelope;
	expiry = LONG;
	current = writer;
	unreadable = new_envelope && !raised;
	assert(!unreadable)
}

#define count_down(timer) timer = (timer > 0 -> timer - 1 : 0)

active proctype Time() {
	do
	:: d_step { count_down(expiry); count_down(window); count_down(put_window) }
	:: raised = true /* at any moment, since a paused old process does not seem live */
	od
}

active proctype OldProcess() {
	!raised; /* it does not read format again */
	do
	:: d_step { !new_envelope && expiry == 0 -> current = current | OLD }
	   d_step {
		if
		:: current & OLD -> store(old_process, false, OLD)
		:: else
		fi
	   }
	od
}

#ifdef REWRITE_BEFORE_FORMAT
#define may_rewrite true /* an old node that is still in the cluster can never take the cell */
#else
#define may_rewrite raised
#endif

active proctype NewHolder() {
	bool envelope;
	d_step { expiry == 0 -> current = current | HOLDER }
	do
	:: atomic {
		!rewritten ->
		put_window = LONG;
		if
		:: envelope = false
		:: may_rewrite -> envelope = true
		fi
	   }
	   if
	   :: d_step { current & HOLDER -> store(new_holder, envelope, HOLDER) }
	      d_step { window = put_window; rewritten = envelope }
	   :: d_step { !(current & HOLDER) && owner == new_holder -> current = current | HOLDER } /* its own stray write */
	   :: d_step {
		!stray ->
		stray = true;
		stray_envelope = envelope;
		current = current | (current & HOLDER -> STRAY : 0);
#ifdef ASSUME_REWRITTEN
		rewritten = envelope && window > 0 /* the PUT may never land, and the old lease runs out */
#endif
	      }
	   fi
#ifdef NO_REWRITE
	/* It stops renewing as soon as format is raised, and an old process that was paused finds the lease run out. */
	:: d_step { raised && window > 0 -> rewritten = true }
#endif
	od
}

active proctype Network() {
	do
	:: d_step {
		stray ->
		if
		:: current & STRAY -> store(new_holder, stray_envelope, STRAY)
		:: else
		fi;
		stray = false;
		current = current & ~STRAY
	   }
	od
}

active proctype Reader() {
	do
	:: d_step { window > 0 || rewritten -> stolen = owner == old_process; assert(!stolen) }
	od
}
