package cell

import "github.com/picketdb/picket/internal/base/authority"

// SharedAuthority returns one that answers as Confirm does for all the cells, until one of them stops. It is nil if each has to be asked.
func SharedAuthority(cells []*Cell) authority.Authority {
	if len(cells) == 0 {
		return authority.All{}
	}
	held, residue := cells[0].lease.Authority(), cells[0].residue
	for _, c := range cells {
		if c.lease.Authority() != held || c.residue != residue {
			return nil
		}
	}
	return authority.All{held, residue}
}
