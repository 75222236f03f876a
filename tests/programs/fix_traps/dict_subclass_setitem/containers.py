from collections import UserDict


class HostDict(UserDict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value.cpu())


dict = HostDict
