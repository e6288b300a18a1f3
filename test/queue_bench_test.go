package test

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

var queueAge = flag.Int("queue.age", 1_000_000, "how many jobs BenchmarkQueue finishes to age its queue")

const (
	queueProcesses, queueWorkers = 4, 64
	// queueRound is how many jobs a rate is measured on.
	queueRound = 10_000
	// queueSettling outlasts the wait before a joined process gets its share of the cells. Aging needs the writer to stay put.
	queueSettling = 45 * time.Second
)

// BenchmarkQueue has 64 workers in four joined processes finish jobs, each with an effect, on a bucket that is 30 ms away.
// It measures a new queue, one that has had a million jobs, and that one after processes have been killed at work.
func BenchmarkQueue(b *testing.B) {
	proxy := startBadBucket(b, startMinIO(b), troubles{delay: addedDelay})
	f := &queueFleet{b: b, cli: newCLI(b, s3Store)}
	for range queueProcesses {
		f.processes = append(f.processes, f.start())
	}
	time.Sleep(queueSettling)
	f.measure("new")

	proxy.set(troubles{})
	f.age(*queueAge)
	proxy.set(troubles{delay: addedDelay})
	f.measure("aged")

	b.ReportMetric(f.killAtWork((f.writer()+1)%queueProcesses).Seconds(), "other-killed-pause-s")
	b.ReportMetric(max(f.killAtWork(f.writer()), f.killAtWork(f.writer())).Seconds(), "writer-killed-pause-s")
	f.measure("after-kills")

	require.Equal(b, f.enqueued, f.processes[0].count("Effects"))
	b.ReportMetric(float64(f.enqueued), "effects")
}

// A queueFleet is the processes that work on one queue.
type queueFleet struct {
	b         *testing.B
	cli       cli
	processes []*queueProcess
	started   int
	enqueued  int
	finished  []time.Time
}

func (f *queueFleet) start() *queueProcess {
	f.started++
	return queueStartProcess(f.b, fmt.Sprintf("p%d.", f.started))
}

func (f *queueFleet) work(workers int) {
	for _, p := range f.processes {
		p.work(workers / queueProcesses)
	}
}

// writer returns the index of the process that writes the last cell, where the queue's keys are.
func (f *queueFleet) writer() int {
	var status struct{ Cells []struct{ Writer string } }
	require.NoError(f.b, json.Unmarshal([]byte(f.cli.run("status", "--json")), &status))
	name := status.Cells[len(status.Cells)-1].Writer
	i := slices.IndexFunc(f.processes, func(p *queueProcess) bool { return strings.HasPrefix(name, p.name) })
	require.GreaterOrEqual(f.b, i, 0, "the writer is %q", name)
	f.b.Logf("%s writes the last of %d cells, after %d jobs", name, len(status.Cells), f.enqueued)
	return i
}

// enqueue has the processes take turns to commit n jobs, a batch at a time, with some commits in flight.
func (f *queueFleet) enqueue(n, batch, inFlight int, by ...*queueProcess) {
	var group errgroup.Group
	group.SetLimit(inFlight)
	for i := 0; i < n; i += batch {
		p, numbers := by[i/batch%len(by)], [2]int{f.enqueued + i, f.enqueued + min(i+batch, n)}
		group.Go(func() error { return p.client.Call("Queue.Enqueue", numbers, new(bool)) })
	}
	require.NoError(f.b, group.Wait())
	f.enqueued += n
}

func (f *queueFleet) collect() {
	for _, p := range f.processes {
		var times []time.Time
		p.call("Finished", true, &times)
		f.finished = append(f.finished, times...)
	}
}

// awaitFinished waits until the processes have told of n jobs since the last drain.
func (f *queueFleet) awaitFinished(n int) {
	for began := time.Now(); len(f.finished) < n; time.Sleep(100 * time.Millisecond) {
		require.Less(f.b, time.Since(began), 5*time.Minute, "%d of %d jobs are finished", len(f.finished), n)
		f.collect()
	}
}

// drain waits until the queue is empty, stops the workers, and returns when the jobs were finished, in order.
func (f *queueFleet) drain() []time.Time {
	for began := time.Now(); f.processes[0].count("Len") > 0; time.Sleep(time.Second) {
		require.Less(f.b, time.Since(began), 5*time.Minute, "the queue does not empty")
	}
	f.work(0)
	f.collect()
	finished := f.finished
	f.finished = nil
	slices.SortFunc(finished, time.Time.Compare)
	return finished
}

// measure reports the median of three rates. The processes' processor time depends less on what else the machine is doing.
func (f *queueFleet) measure(name string) {
	before := f.busyTime()
	rates := []float64{f.rate(), f.rate(), f.rate()}
	slices.Sort(rates)
	f.b.ReportMetric(rates[1], name+"-jobs/s")
	f.b.ReportMetric(float64((f.busyTime()-before).Microseconds())/(3*queueRound), name+"-cpu-µs/job")
}

func (f *queueFleet) busyTime() (sum time.Duration) {
	for _, p := range f.processes {
		var busy time.Duration
		p.call("Busy", true, &busy)
		sum += busy
	}
	return sum
}

// rate counts from before the workers start, until the last job is finished. The jobs are enqueued meanwhile,
// ten to a commit, with more in flight than there are workers, so that the workers set the rate.
func (f *queueFleet) rate() float64 {
	began := time.Now()
	f.work(queueWorkers)
	f.enqueue(queueRound, 10, 16, f.processes...)
	f.awaitFinished(queueRound)
	rate := queueRound / f.drain()[queueRound-1].Sub(began).Seconds()
	f.b.Logf("%.0f jobs a second, after %d jobs", rate, f.enqueued-queueRound)
	return rate
}

// age finishes jobs in the cheapest way that leaves the same keys: with many workers, all in the writer's own process.
func (f *queueFleet) age(jobs int) {
	p, began := f.processes[f.writer()], time.Now()
	p.work(1024)
	for done := 0; done < jobs; done += queueRound {
		f.enqueue(queueRound, 1000, 2, p)
		f.awaitFinished(done)
	}
	f.drain()
	f.b.Logf("aged by %d jobs in %s", jobs, time.Since(began).Round(time.Second))
}

// killAtWork kills a process that has jobs, and starts another in its place. It returns the longest time in which no job
// was finished, up to the last thousand. Those include the dead process's jobs, which wait for their time limit.
func (f *queueFleet) killAtWork(victim int) (pause time.Duration) {
	const jobs = queueRound / 2
	f.enqueue(jobs, 1000, 2, f.processes...)
	f.work(queueWorkers)
	f.awaitFinished(jobs / 5)
	kill(f.processes[victim].cmd)
	f.processes[victim] = f.start()
	f.processes[victim].work(queueWorkers / queueProcesses)
	finished := f.drain()
	for i := 1; i < len(finished)-1000; i++ {
		pause = max(pause, finished[i].Sub(finished[i-1]))
	}
	return pause
}
