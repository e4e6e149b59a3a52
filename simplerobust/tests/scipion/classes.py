"""Simulated class averages as Scipion's sets."""

from pwem import objects
from pyworkflow.object import Set

from simplerobust.tests.scipion.engine import made


def class_id(row):
    """Ids have gaps, as they do where classes came out empty."""
    return 2 * row + 1


class Classified:
    """Its methods return pointers to new sets. `project` is a `ProjectTest`."""

    def __init__(self, project, seed):
        self.project, self.example = project, made("classes", project.folder, seed=seed)
        self.sizes = [int(size) // 20 + 2 for size in self.example.population]
        self.stack = self.example.folder / "classes.mrcs"
        source = project.source("particles")
        images = source._createSetOfParticles()
        images.setSamplingRate(self.example.pixel_size)
        images.setHasCTF(True)
        images.setAlignmentProj()
        for row in range(len(self.sizes)):
            for member in self._members(row):
                images.append(member)
        self.images = project.held(source, "outputParticles", images)

    def _image(self, row):
        return objects.Particle(location=(int(row) + 1, str(self.stack)))

    def _members(self, row):
        """One more than the class's size: the first is disabled."""
        member = self._image(row)
        member.setCTF(objects.CTFModel(defocusU=10000, defocusV=10000, defocusAngle=0))
        member.setTransform(objects.Transform())
        member.setClassId(class_id(row))
        for number in range(self.sizes[row] + 1):
            member.setObjId(100 * number + row + 1)
            member.setEnabled(number > 0)
            yield member

    def grow(self, classes, rows, state, disabled=(), blank=()):
        classes.load()
        if not classes.isEmpty():
            classes.getFirstItem()  # or enableAppend counts a column too many
        classes.enableAppend()
        for row in rows:
            item = classes.ITEM_TYPE(objId=class_id(row))
            item.copyInfo(self.images.get())
            item.setAlignment2D()
            item.setRepresentative(classes.REP_TYPE(location=None if row in blank else self._image(row).getLocation()))
            item.setEnabled(row not in disabled)
            classes.append(item)
            for member in self._members(row):
                item.append(member)
            classes.update(item)
        classes.setStreamState(state)
        classes.write()

    def classes(self, kind=objects.SetOfClasses2D, rows=None, state=Set.STREAM_CLOSED, **marks):
        source = self.project.source("classes")
        classes = kind.create(source._getPath())
        classes.setImages(self.images)
        self.grow(classes, range(len(self.sizes)) if rows is None else rows, state, **marks)
        return self.project.held(source, "outputClasses", classes)

    def averages(self, rows=None, disabled=(), renumber=False):
        source = self.project.source("averages")
        averages = source._createSetOfAverages()
        averages.setSamplingRate(self.example.pixel_size)
        for row in range(len(self.sizes)) if rows is None else rows:
            item = self._image(row)
            item.setObjId(None if renumber else class_id(int(row)))
            item.setEnabled(row not in disabled)
            averages.append(item)
        return self.project.held(source, "outputAverages", averages)
