/*
 * Two nodes are cut off from each other, both reach the bucket, and each suspects the other. At most one of them may be
 * deposed: otherwise all their cells stop, and it happens again with their next tenures.
 *
 * Each names the other as a witness. With THIRD, each also names a third node, which both can reach.
 */

#ifndef THIRD
#define THIRD 0
#endif

bool names_rival[2] = true;
bool closing[2]; /* a tenure that is closing is lost, whether or not its witnesses answer */
byte version[2];

bool both_deposed;

#define rival (1 - me)

#if defined(CLOSE_ANY)
#define may_close true /* each drops the other, and then closes the other all the same */
#elif defined(CLOSE_ANY_WITNESSED)
#define may_close (names_rival[rival] || THIRD) /* the same, and each ends the other through the third node */
#else
#define may_close names_rival[rival] /* only a witness that the record names may close it */
#endif

active [2] proctype Node() {
	byte me = _pid;
	byte seen;

#ifndef NO_SECURING
	/* The swap that drops the rival fails if the rival has closed this tenure, and the node then goes no further. */
	d_step { !closing[me] -> names_rival[me] = false; version[me]++ }
#endif

	do
	:: d_step { !closing[rival] && may_close -> seen = version[rival] }
	   d_step {
		if
		:: version[rival] == seen -> closing[rival] = true; version[rival]++
		:: else
		fi;
		both_deposed = closing[0] && closing[1];
		assert(!both_deposed)
	   }
	od
}
