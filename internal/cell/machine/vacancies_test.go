package machine

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/storage/mvcc"
)

func (c *stand) noteVacancy(keys string) {
	c.NoteVacancy(mvcc.Vacancy{Keys: keysIn(keys), Since: 100, Deleted: 20})
}

// vacant returns those of the letters that a scan would jump over.
func (c *stand) vacant(letters string) string {
	var vacant string
	for letter := range strings.SplitSeq(letters, "") {
		_, forward := c.FindVacancy(keysIn(letter), false)
		_, reverse := c.FindVacancy(keysIn(letter), true)
		require.Equal(c.t, forward, reverse, letter)
		if forward {
			vacant += letter
		}
	}
	return vacant
}

func TestAWriteEndsAVacancy(t *testing.T) {
	c := newStand(t)
	c.noteVacancy("b-g")
	c.commit(tx{n: 1, writes: "b d g"})
	require.Equal(t, "cef", c.vacant("abcdefg"))

	staged := tx{n: 2, writes: "e"}
	c.stage(staged)
	c.applyStage(staged)
	require.Equal(t, "cf", c.vacant("abcdefg"))
}

func TestAVacancyLeavesOutWhatItsScanMissed(t *testing.T) {
	c := newStand(t)
	bookmark := c.Bookmark()
	c.commit(tx{n: 1, writes: "c"})
	c.flush()
	c.commit(tx{n: 2, writes: "e"})
	c.noteVacancy("b-g")
	c.Release(bookmark)
	require.Equal(t, "bdf", c.vacant("abcdefg"))
}

func TestVacanciesStayWithinTheirMemoryAndKeepThoseInUse(t *testing.T) {
	c := newStand(t)
	c.noteVacancy("a-b")
	for i := range 10_000 {
		c.noteVacancy(fmt.Sprintf("k%05d-k%05dz", i, i))
		require.Equal(t, "a", c.vacant("a"))
		require.LessOrEqual(t, c.recent.vacancies.bytes, c.recent.vacancies.limit())
	}
	require.Less(t, c.recent.vacancies.byEnd.Len(), 1000)
}
