"""An application's call sites and their names, as the control log has them."""

import msgspec
from msgspec.structs import replace

from turnout.domain.sites import Site
from turnout.state.commands import FoundSites, NameSite


class Sites(msgspec.Struct, frozen=True, kw_only=True):
    by_id: dict[str, Site] = {}
    """The oldest first."""
    names: dict[str, str] = {}
    """By id, in `label_key` form."""
    revision: int = 0

    def after(self, command: FoundSites | NameSite) -> "Sites":
        """Of two replicas that find sites at once, or give one name, the first wins."""
        if isinstance(command, NameSite):
            names = {site: name for site, name in self.names.items() if site != command.site}
            if command.site not in self.by_id or command.name in names.values():
                return self
            names |= {command.site: command.name} if command.name else {}
            return replace(self, names=names, revision=self.revision + 1)
        if command.found_at != self.revision:
            return self
        kept = {site.id: site for site in self.by_id.values() if site.id not in command.retired}
        return replace(
            self, by_id=kept | {site.id: site for site in command.sites}, revision=self.revision + 1
        )

    def lineage(self, site_id: str) -> list[str]:
        """A site's id, and those of the sites that it is a part of."""
        site = self.by_id.get(site_id)
        return [site_id, *self.lineage(site.parent)] if site else []

    def labels(self, site_id: str) -> list[str]:
        """The ids and names by which a rule can mean a request of this site."""
        lineage = self.lineage(site_id)
        return [*lineage, *(self.names[each] for each in lineage if each in self.names)]
