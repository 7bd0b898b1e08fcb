package cli

import "github.com/hostd/hostd"

func (a *app) sourceLines(sources []hostd.SourceStatus) (lines []string) {
	var owners, demand [][]string
	for _, s := range sources {
		owner, state := "none", s.State
		if s.Owner != nil {
			if owner = "pid " + itoa(s.Owner.PID); s.Owner.Stopped {
				owner += ", stopped"
			}
		}
		if s.LastError != "" {
			state += ": " + s.LastError
		}
		owners = append(owners, []string{s.Collection, owner, itoa(s.Term), itoa(s.Wanted), state})
		for _, d := range s.Demand {
			if d.Error != "" {
				d.State += ": " + d.Error
			}
			demand = append(demand, []string{s.Collection, d.Kind, d.What, itoa(len(d.Members)), d.State})
		}
	}
	if owners != nil {
		lines = append(append(lines, ""), a.out.TableLines([]string{"SOURCE", "OWNER", "TERM", "WANTED", "STATE"}, owners)...)
	}
	if demand != nil {
		lines = append(append(lines, ""), a.out.TableLines([]string{"DEMAND", "KIND", "WHAT", "MEMBERS", "STATE"}, demand)...)
	}
	return lines
}
