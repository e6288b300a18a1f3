package statuspage

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/picketdb/picket/internal/transport/wire"
)

const (
	// stalledAfter is how long a commit waits before /health fails.
	stalledAfter = 4 * time.Second
	// shownCauses and shownCells keep the list of problems short. Each cell's card still says whether it is out.
	shownCauses, shownCells = 6, 12
)

// A tone is how alarming something is. It is a class in the style sheet.
type tone string

const (
	good    tone = "good"
	warning tone = "warning"
	bad     tone = "bad"
)

// A verdict is the state of the cluster in a line.
type verdict struct {
	Text string
	Tone tone
}

// A problem is something that an operator should see to.
type problem struct {
	What, Why, Advice string
	Tone              tone
}

// verdict is good only if there is no problem.
func (f facts) verdict(outages []outage) verdict {
	count := 0
	for _, o := range outages {
		count += len(o.cells)
	}
	var parts []string
	if count > 0 {
		parts = append(parts, fmt.Sprintf("%d of %s out of service", count, english.Plural(len(f.cells), "cell", "")))
	}
	if f.trouble != nil {
		parts = append(parts, "The store is failing")
	}
	if stalled, _ := f.stalled(); len(stalled) > 0 {
		parts = append(parts, "Commits are held up")
	}
	v := verdict{Tone: bad}
	if len(parts) == 0 {
		v.Tone = warning
		if unserved := len(f.unserved()); unserved > 0 {
			parts = append(parts, english.Plural(unserved, "cell is", "cells are")+" changing hands")
		} else {
			parts = append(parts, "Every cell is served")
			v.Tone = good
		}
	}
	ailing := f.ailingNodes()
	if len(ailing) > 0 && v.Tone == good {
		v.Tone = warning
	}
	v.Text = strings.Join(append(parts, ailing...), " · ")
	return v
}

// ailingNodes has a phrase for each way in which some nodes are unwell.
func (f facts) ailingNodes() (phrases []string) {
	const mostNames = 3
	names := map[nodeState][]string{}
	for _, n := range f.nodes() {
		names[n.State] = append(names[n.State], n.Name)
	}
	for _, state := range []nodeState{down, silent, unready} {
		switch group := names[state]; {
		case len(group) > mostNames:
			phrases = append(phrases, fmt.Sprintf("%d nodes are %s", len(group), state))
		case len(group) > 0:
			phrases = append(phrases, fmt.Sprintf("%s %s %s", english.WordSeries(group, "and"), english.PluralWord(len(group), "is", "are"), state))
		}
	}
	return phrases
}

// problems has the worst first.
func (f facts) problems(outages []outage) (all []problem) {
	if f.trouble != nil {
		all = append(all, problem{
			What: "The store is failing", Why: fmt.Sprintf("%s cannot read it: %v.", f.self, f.trouble), Tone: bad,
			Advice: "Check the store, and this node's way to it. Without it writes wait, unless replicas take them, and reads go on while a node's lease lasts.",
		})
	}
	for _, o := range outages[:min(len(outages), shownCauses)] {
		p := problem{What: "Out of service: " + cellList(o.cells), Why: o.why, Advice: o.advice, Tone: bad}
		if o.wait > 0 {
			p.Why += fmt.Sprintf(" The lease ends in %s.", seconds(o.wait))
		}
		all = append(all, p)
	}
	if stalled, longest := f.stalled(); len(stalled) > 0 {
		all = append(all, problem{
			What: "Commits are held up: " + cellList(stalled), Why: fmt.Sprintf("One has waited %s to become durable.", seconds(longest)),
			Advice: "Check that the writers can reach the store, and that it is not throttling them.", Tone: bad,
		})
	}
	return append(all, f.nodeProblems()...)
}

func (f facts) nodeProblems() (all []problem) {
	for _, n := range f.lost() {
		all = append(all, problem{
			What: n.Name + " is down", Tone: warning,
			Why:    fmt.Sprintf("It was last heard of at %s UTC, and did not stop cleanly.", clockTime(n.heard)),
			Advice: fmt.Sprintf("Start it again, or if it runs, check its network and its log. This notice goes when %s is back, or after an hour.", n.Name),
		})
	}
	for _, n := range f.members {
		switch r := f.report(n.Address); {
		case r == nil:
			all = append(all, problem{
				What: n.Name + " is not answering", Why: fmt.Sprintf("%s gets no reply from %s.", f.self, n.Address),
				Advice: "Start it again, or if it runs, check the network between them.", Tone: warning,
			})
		case r.Unready != "":
			reason := strings.TrimPrefix(r.Unready, fmt.Sprintf("%v: %q: ", wire.ErrUnready, n.Name))
			all = append(all, problem{What: n.Name + " is not ready", Why: fmt.Sprintf("It says: %s.", reason), Tone: warning})
		}
	}
	return all
}

// stalled returns the cells in which a commit has long been waiting, and the longest wait.
func (f facts) stalled() (cells []uint64, longest time.Duration) {
	for _, r := range f.reports {
		for id, held := range r.Held {
			if held.Stalled > stalledAfter {
				cells = append(cells, id)
				longest = max(longest, held.Stalled)
			}
		}
	}
	return cells, longest
}

func cellList(ids []uint64) string {
	var words []string
	for _, id := range slices.Sorted(slices.Values(ids))[:min(len(ids), shownCells)] {
		words = append(words, fmt.Sprint(id))
	}
	if more := len(ids) - len(words); more > 0 {
		words = append(words, fmt.Sprintf("%d more", more))
	}
	return english.PluralWord(len(ids), "cell", "") + " " + english.WordSeries(words, "and")
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.0f\u00a0s", d.Seconds()) }
