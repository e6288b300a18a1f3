package statuspage

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/cluster/journal"
)

// A plot is journal.Seconds wide, or less while the nodes are young, and 100 high.
type plot struct {
	Title, Top, Since string
	Width             int
	Lines             []line
}

// A line comes with its figures: that of the last second, and the highest.
type line struct{ Name, Path, Now, Peak string }

// minWidth is the fewest seconds that a plot spans.
const minWidth = 30

// plots end with the last second that is over.
func plots(reports []cluster.Report, now time.Time) []plot {
	width := minWidth
	for _, r := range reports {
		if len(r.Seconds) > 0 {
			width = min(journal.Seconds, max(width, int(now.Unix()-r.Seconds[0].Unix)))
		}
	}
	sums := make([]journal.Second, width+1)
	for _, r := range reports {
		for _, s := range r.Seconds {
			if i := width + 1 - int(now.Unix()-s.Unix); i >= 0 && i <= width {
				sum := &sums[i]
				sum.Commits, sum.Total, sum.Longest = sum.Commits+s.Commits, sum.Total+s.Total, max(sum.Longest, s.Longest)
			}
		}
	}
	var rate, mean, longest []float64
	for _, s := range sums {
		// A second with no commit has no latency, and is a gap in the line.
		average := s.Total.Seconds() * 1000 / float64(s.Commits)
		rate, mean = append(rate, float64(s.Commits)), append(mean, average)
		longest = append(longest, max(average, s.Longest.Seconds()*1000))
	}
	return []plot{draw("Commits a second", series{"on the nodes that answer", rate}), draw("Commit latency, ms", series{"mean", mean}, series{"slowest", longest})}
}

type series struct {
	name   string
	values []float64
}

func draw(title string, all ...series) plot {
	top := 1.0
	for _, s := range all {
		for _, v := range s.values {
			if v > top {
				unit := math.Pow(10, math.Floor(math.Log10(v)))
				top = math.Ceil(v/unit) * unit
			}
		}
	}
	width := len(all[0].values) - 1
	p := plot{Title: title, Top: humanize.Commaf(top), Width: width, Since: (time.Duration(width) * time.Second).String()}
	for _, s := range all {
		var path strings.Builder
		for x, v := range s.values {
			switch y := 100 * (1 - v/top); {
			case math.IsNaN(v):
			case x == 0 || math.IsNaN(s.values[x-1]):
				fmt.Fprintf(&path, "M%d %.1fh0", x, y)
			default:
				fmt.Fprintf(&path, "L%d %.1f", x, y)
			}
		}
		p.Lines = append(p.Lines, line{Name: s.name, Path: path.String(), Now: figure(s.values[width]), Peak: figure(peak(s.values))})
	}
	return p
}

// peak is NaN if all the values are.
func peak(values []float64) float64 {
	return slices.MaxFunc(values, cmp.Compare) // unlike max, it puts NaN below every number
}

func figure(v float64) string {
	switch {
	case math.IsNaN(v):
		return "none"
	case v < 100:
		return humanize.Ftoa(math.Round(v*10) / 10)
	}
	return humanize.Commaf(math.Round(v))
}
