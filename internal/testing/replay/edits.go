package replay

// before and after add to a file, at a place that is named by its text.
func before(file, place, text string) Edit { return Edit{file, place, text + place} }
func after(file, place, text string) Edit  { return Edit{file, place, place + text} }

// edits are to the files under GOROOT/src.
var edits = []Edit{
	// A goroutine in a bubble runs only in its turn, which ends when it blocks, yields or exits.
	after("runtime/runtime2.go", "\tbubble  *synctestBubble\n", "needsTurn bool\nowner uint16\n"),
	after("runtime/proc.go", "newg.bubble = callergp.bubble\n", "newg.needsTurn = newg.bubble != nil && !parked\n"),
	after("runtime/proc.go", "func runqput(pp *p, gp *g, next bool) {\n", "if gp.needsTurn { replay.runnable.add(gp); return }\n"),
	before("runtime/proc.go", "\t// global runq\n", "if gp := replayTurn(); gp != nil { return gp, false, false }\n"),
	before("runtime/proc.go", "\tif bubble != nil {\n\t\tbubble.decActive()\n\t}\n\n", "if bubble != nil && replayBlocks(gp.waitreason) { replayYield(gp) }\n"),
	after("runtime/proc.go", "func gosched_m(gp *g) {\n", "if gp.bubble != nil { replayYield(gp) }\n"),
	after("runtime/proc.go", "\tif preempted && sched.gcwaiting.Load()", " || gp.needsTurn"),
	after("runtime/proc.go", "func goexit0(gp *g) {\n", "if gp.bubble != nil { replay.taken = false }\n"),

	// A goroutine inherits its owner, also through time.AfterFunc. One that waits for a mutex which a frozen one holds must let time pass.
	after("runtime/proc.go", "\tnewg.parentGoid = callergp.goid\n", "newg.owner = callergp.owner\n"),
	before("runtime/time.go", "\tisFake bool ", "owner uint16\n"),
	before("runtime/time.go", "\tt.modify(when, period, f, arg, 0)\n\tt.init = true\n", "t.owner = getg().owner\n"),
	after("runtime/time.go", "\t\tgp.bubble = bubble\n", "gp.owner = t.owner\n"),
	after("runtime/runtime2.go", "\treturn isIdleInSynctest[w]", " || w.isMutexWait()"),

	// Random numbers come from the seed. The hash function of maps is the same in every process.
	before("runtime/rand.go", "\tglobalRand.state.Init(*seed)\n", "clear(seed[:])\n"),
	after("runtime/rand.go", "func rand() uint64 {\n", "if getg().bubble != nil { return replayNext(&replay.draws) }\n"),
	after("runtime/rand.go", "func maps_rand() uint64 {\n", "if getg().bubble != nil { return replay.maps }\n"),
	{"runtime/select.go", "cheaprandn(", "replayChoose("},
	{"runtime/time.go", "t.rand = cheaprand()", "t.rand = uint32(replayNext(&replay.order))"},

	// A select starts its timers in the order that it has drawn for its cases. The order of its locks goes by the channels'
	// addresses, and would decide which timer gets which draw. TestASelectOnTwoTimersDoesNotGoByTheirAddresses stages it.
	{"runtime/select.go", "\t\tif c.timer != nil {\n\t\t\tblockTimerChan(c)\n\t\t}\n", ""},
	before("runtime/select.go", "\t// wait for someone to wake us up\n", "for _, i := range pollorder { if c := scases[i].c; c.timer != nil { blockTimerChan(c) } }\n"),

	// A mutex changes its ways after a wait in real time, and a pool is emptied when the collector happens to run.
	{"internal/sync/mutex.go", "starving || runtime_nanotime()-waitStartTime > starvationThresholdNs", "false"},
	{"sync/pool.go", "runtime_registerPoolCleanup(poolCleanup)", "runtime_registerPoolCleanup(func() {})"},

	// This is only for speed: a seed starts many short goroutines, and would spend a tenth of its time on growing their stacks.
	{"runtime/stack.go", "var startingStackSize uint32 = fixedStack", "var startingStackSize uint32 = max(fixedStack, 16<<10)"},
	{"runtime/proc.go", "newg = malg(stackMin)", "newg = malg(int32(startingStackSize) - stackSystem)"},

	// A context's children are cancelled in the order of their making. A map would go by their addresses.
	after("context/context.go", "\t\"internal/reflectlite\"\n", "\"maps\"\n\"slices\"\n"),
	{"context/context.go", "children map[canceler]struct{}", "made int\nchildren map[canceler]int"},
	{"context/context.go", "make(map[canceler]struct{})", "make(map[canceler]int)"},
	{"context/context.go", "p.children[child] = struct{}{}", "p.made++\np.children[child] = p.made"},
	{
		"context/context.go", "for child := range c.children {",
		"for _, child := range slices.SortedFunc(maps.Keys(c.children), func(a, b canceler) int { return c.children[a] - c.children[b] }) {",
	},
}
