// This file is added to package runtime, in the simulation's test binary alone.
//
// The goroutines of a synctest bubble take turns. One keeps its turn until it blocks, yields or ends, and the next is
// drawn by the seed. Whatever interrupts it by real time, such as the collector or a time slice, gives the processor
// back to the same goroutine, and so has no effect on the order. All of this needs GOMAXPROCS=1, and takes no lock.

package runtime

// A replayList holds goroutines. It has no pointers, since the scheduler may not use write barriers.
type replayList struct {
	n  uint32
	gs [1 << 16]guintptr
}

func (l *replayList) add(gp *g) {
	if l.n == uint32(len(l.gs)) {
		throw("replay: too many goroutines wait for a turn")
	}
	l.gs[l.n].set(gp)
	l.n++
}

func (l *replayList) take(i uint32) *g {
	gp := l.gs[i].ptr()
	l.n--
	l.gs[i] = l.gs[l.n]
	return gp
}

var replay struct {
	// taken is set while some goroutine has the turn, and turns counts them.
	taken bool
	turns uint64
	// The streams of random numbers are kept apart, so that a cache which saves a draw in one does not shift the others.
	// order decides turns, selects and ties of timers. The program's own draws, and its maps, start afresh at each turn.
	order, draws, maps uint64

	runnable, frozen replayList
	frozenOwners     [1 << 12]bool
}

// replayNext steps a stream, by SplitMix64.
//
//go:nosplit
func replayNext(stream *uint64) uint64 {
	*stream += 0x9e3779b97f4a7c15
	x := *stream
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// replayChoose returns a number below n.
func replayChoose(n uint32) uint32 {
	if getg().bubble == nil {
		return cheaprandn(n)
	}
	return uint32(replayNext(&replay.order) % uint64(n))
}

// replayYield ends gp's turn. It joins replay.runnable when it is next ready.
func replayYield(gp *g) {
	gp.needsTurn = true
	replay.taken = false
}

// replayBlocks tells a wait of the program's own from one of the runtime's.
func replayBlocks(why waitReason) bool {
	return why.isIdleInSynctest() || why.isSyncWait() || why.isChanWait()
}

// replayTurn returns the goroutine that runs next, or nil.
func replayTurn() *g {
	for !replay.taken && replay.runnable.n > 0 {
		gp := replay.runnable.take(uint32(replayNext(&replay.order) % uint64(replay.runnable.n)))
		if replay.frozenOwners[gp.owner] {
			replay.frozen.add(gp)
			replayCount(gp.bubble, -1)
			continue
		}
		gp.needsTurn = false
		replay.taken = true
		replay.turns++
		replay.draws = replayNext(&replay.order)
		replay.maps = replayNext(&replay.order)
		return gp
	}
	return nil
}

// replayCount changes how many goroutines a bubble takes to be running. A frozen one must not hold its time up.
func replayCount(bubble *synctestBubble, change int) {
	lock(&bubble.mu)
	bubble.running += change
	root := bubble.maybeWakeLocked()
	unlock(&bubble.mu)
	if root != nil {
		goready(root, 0)
	}
}

// ReplaySeed is called before the bubble is made, by the goroutine that makes it.
func ReplaySeed(seed uint64) {
	if gomaxprocs != 1 {
		throw("replay: GOMAXPROCS must be 1")
	}
	replay.taken = true
	replay.order = replayNext(&seed)
}

// ReplayTurns returns how many turns there have been.
func ReplayTurns() uint64 { return replay.turns }

// ReplayOwn gives the calling goroutine an owner, and returns the one that it had.
func ReplayOwn(owner uint16) (former uint16) {
	gp := getg()
	former, gp.owner = gp.owner, owner
	return former
}

// ReplayFreeze gives an owner's goroutines no more turns, or gives them turns again.
func ReplayFreeze(owner uint16, frozen bool) {
	mp := acquirem()
	replay.frozenOwners[owner] = frozen
	for replay.frozen.n > 0 { // those of other owners come back when they are drawn
		gp := replay.frozen.take(0)
		replayCount(gp.bubble, 1)
		replay.runnable.add(gp)
	}
	releasem(mp)
}
