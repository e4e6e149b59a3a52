"""The class-average protocols, launched as Scipion launches them."""

import hashlib
from pathlib import Path

import numpy as np
from pwem import objects
from pyworkflow.object import Pointer, Set

from simplerobust.protocols import CavgQualityAnalyze, CavgQualityApply, CavgQualityLearn, CavgQualityPromote
from simplerobust.protocols.cavg_analyze import ENABLED
from simplerobust.tests.scipion.classes import Classified, class_id
from simplerobust.tests.scipion.engine import command
from simplerobust.tests.scipion.project import ProjectTest, column


def decisions(*sets):
    return {
        item.getObjId(): (item.quality.get(), item.quality_cluster.get(), item.accept.get()) for s in sets for item in s
    }


def ids(items):
    return column(items, "getObjId")


class TestSimplerobustApply(ProjectTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.data = Classified(cls, seed=0)
        cls.input = cls.data.classes()
        cls.protocol = cls.launched(
            CavgQualityApply, inputClasses=cls.input, inputClasses3D=cls.data.classes(objects.SetOfClasses3D)
        )

    def test_it_gives_the_command_lines_decisions(self):
        rows = "".join(f"{number},{size}\n" for number, size in enumerate(self.data.sizes, 1))
        (self.folder / "pop.csv").write_text("class,pop\n" + rows)
        options = "--metadata", self.folder / "pop.csv"
        direct = command("cavg apply", self.data.stack, self.folder / "direct", *options)["classes"]
        kept, rejected = self.protocol.outputClasses, self.protocol.outputClassesRejected
        found = decisions(kept, rejected)
        expected = [(row["score"], row["cluster"], row["state"]) for row in direct]
        assert np.allclose([found[class_id(row)] for row in range(len(direct))], expected, atol=1e-4)
        assert set(column(kept, "accept")) == {1} and set(column(rejected, "accept")) == {0}
        assert np.mean([row["state"] for row in direct] == self.data.example.good) > 0.8
        assert decisions(self.protocol.outputClasses3D) == found

    def test_the_kept_particles_are_the_kept_classes_enabled_members(self):
        kept, particles = decisions(self.protocol.outputClasses), self.protocol.outputParticles
        members = {m.getObjId(): item.getObjId() for item in self.input.get() for m in item if m.isEnabled()}
        assert decisions(particles) == {id_: kept[owner] for id_, owner in members.items() if owner in kept}
        assert sorted(ids(self.protocol.outputClasses.iterClassItems())) == ids(particles)
        assert particles.hasCTF() and particles.hasAlignment2D() and not self.input.get().getImages().hasAlignment2D()
        assert f"{len(kept)}, holding {len(particles)} particles" in self.protocol.methods()[0]
        self.assert_described(self.protocol)

    def test_bare_averages_and_overruling_by_id_on_continue(self):
        protocol = self.launched(CavgQualityApply, inputClasses=self.data.averages(disabled=[0]))
        kept, rejected = ids(protocol.outputAverages), ids(protocol.outputAveragesRejected)
        assert sorted(kept + rejected) == [class_id(row) for row in range(1, len(self.data.sizes))]
        protocol.drop.set(kept[-1])
        protocol.keep.set(max(decisions(protocol.outputAveragesRejected).items(), key=lambda pair: pair[1])[0])
        self.launchProtocol(protocol)
        assert ids(protocol.outputAverages) == sorted([*kept[:-1], int(protocol.keep.get())])
        assert len(protocol.outputAverages) == len(kept) and "decided on 2 classes" in protocol.methods()[0]
        self.assert_described(protocol)

    def test_it_follows_a_growing_input_to_the_closed_sets_result(self):
        late = ids(self.protocol.outputClassesRejected)[-1]  # a class that is named before it comes
        pointer = self.data.classes(rows=range(10), state=Set.STREAM_OPEN)
        protocol = self.form(CavgQualityApply, inputClasses=pointer, streamingSleepOnWait=0.1, drop=late)
        assert not any(protocol.getInputStatus())
        self.proj.launchProtocol(protocol)
        self.addCleanup(lambda: protocol.isActive() and self.proj.stopProtocol(protocol))

        def judged():
            if not protocol.hasAttribute("outputParticles"):
                return 0
            return len(protocol.outputClasses) + len(protocol.outputClassesRejected)

        self.wait(protocol, lambda: judged() == 10)
        assert protocol.outputClasses.isStreamOpen() and protocol.outputParticles.isStreamOpen()
        self.data.grow(pointer.get(), range(10, 16), Set.STREAM_OPEN)
        self.wait(protocol, lambda: judged() == 16)
        self.data.grow(pointer.get(), range(16, len(self.data.sizes)), Set.STREAM_CLOSED)
        self.wait(protocol, protocol.isFinished)
        for name, output in protocol.iterOutputAttributes():
            output.close()
            watched = type(output)(filename=output.getFileName())
            watched.loadAllProperties()
            assert output.isStreamClosed() and watched.isStreamClosed() and len(watched) == len(output)
            assert decisions(watched) == decisions(output) == decisions(getattr(self.protocol, name))
        self.assert_described(protocol)

    def test_a_class_without_an_image_is_rejected_and_none_may_be_kept(self):
        pointer = self.data.classes(rows=range(6), blank=[2])
        protocol = self.launched(CavgQualityApply, inputClasses=pointer, drop="1,3,7,9,11")
        assert protocol.outputClasses.isEmpty() and protocol.outputParticles.isEmpty()
        assert ids(protocol.outputClassesRejected) == [1, 3, 5, 7, 9, 11]
        assert "empty" in protocol.getJobSummary()["classes"][2]["reason"]

    def test_mistakes_are_named_before_launch(self):
        for fields, message in (
            ({"model": "generl"}, "neither a file nor a preset"),
            ({"keep": "2"}, '"Classes to keep" names class 2'),
            ({"threshold": "high"}, "\"Threshold\" is 'high'"),
            ({"inputClasses": self.data.classes(rows=range(2), blank=[0, 1])}, "no average images"),
            ({"inputClasses": self.data.classes(rows=[])}, "no classes"),
            ({"inputClasses3D": self.data.classes(objects.SetOfClasses3D, range(3))}, "do not have the ids"),
        ):
            (error,) = self.form(CavgQualityApply, **{"inputClasses": self.input, **fields}).validate()
            assert message in error


class TestSimplerobustLearning(ProjectTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.first, cls.second = Classified(cls, seed=1), Classified(cls, seed=2)
        cls.input = cls.first.classes()
        cls.before = hashlib.sha256(Path(cls.input.get().getFileName()).read_bytes()).digest()
        subset = cls.first.averages(rows=np.flatnonzero(cls.first.example.good), renumber=True)
        flagged = cls.second.classes(disabled=np.flatnonzero(~cls.second.example.good))
        cls.analyses = [
            cls.launched(CavgQualityAnalyze, inputClasses=cls.input, inputSelection=subset),
            cls.launched(CavgQualityAnalyze, inputClasses=flagged, manualChoice=ENABLED),
        ]
        tables = [Pointer(analysis, extended="outputTable") for analysis in cls.analyses]
        cls.learn = cls.launched(CavgQualityLearn, inputTables=tables)
        model = Pointer(cls.learn, extended="outputModel")
        cls.promote = cls.launched(CavgQualityPromote, inputModel=model, name="ours")
        model = Pointer(cls.promote, extended="outputModel")
        cls.apply = cls.launched(CavgQualityApply, inputClasses=cls.input, inputModel=model)

    def test_the_manual_choice_is_a_subset_or_the_flags_and_the_input_stays(self):
        for analysis, data in zip(self.analyses, (self.first, self.second)):
            rows = analysis.getJobSummary()["classes"]
            assert [row["manual_state"] for row in rows] == list(data.example.good)
            assert [(row["class"], row["pop"]) for row in rows] == [(class_id(n), s) for n, s in enumerate(data.sizes)]
        assert hashlib.sha256(Path(self.input.get().getFileName()).read_bytes()).digest() == self.before

    def test_the_chain_ends_in_the_users_choices(self):
        assert len(self.learn.getJobSummary()["datasets"]) == 2 and self.apply.getJobSummary()["model"] == "ours"
        kept = np.isin([class_id(row) for row in range(len(self.first.sizes))], ids(self.apply.outputClasses))
        assert np.mean(kept == self.first.example.good) >= 0.9
        for protocol in (*self.analyses, self.learn, self.promote, self.apply):
            self.assert_described(protocol)

    def test_the_preset_is_offered_and_not_replaced_unasked(self):
        assert not self.form(CavgQualityApply, inputClasses=self.input, model="ours").validate()
        fields = {"model": self.learn.outputModel.getFileName(), "name": "ours"}
        assert "preset ours already" in self.form(CavgQualityPromote, **fields).validate()[0]
        assert not self.form(CavgQualityPromote, **fields, replace=True).validate()

    def test_an_exported_workflow_with_a_table_file_teaches_the_same_model(self):
        self.proj.getRunsGraph(refresh=True)
        self.proj.exportProtocols([*self.analyses, self.learn], path := str(self.folder / "exported.json"))
        first, _, learn = self.proj.loadProtocols(path).values()
        assert len(learn.inputTables) == 2
        self.launchProtocol(first)
        learn.inputTables.pop()
        learn.tableFiles.set(f"{self.analyses[1].getWorkingDir()}/*/run/*_analysis.txt")
        models = [Path(run.outputModel.getFileName()).read_text() for run in (self.launchProtocol(learn), self.learn)]
        assert models[0] == models[1]

    def test_mistakes_are_named_before_launch(self):
        for kind, fields, message in (
            (CavgQualityAnalyze, {"inputClasses": self.input}, "Good classes* cannot be EMPTY"),
            (
                CavgQualityAnalyze,
                {"inputClasses": self.input, "inputSelection": self.second.averages()},
                "not a subset",
            ),
            (CavgQualityLearn, {}, "at least one comparison"),
            (CavgQualityLearn, {"tableFiles": "nowhere/*.txt"}, "No file matches"),
            (CavgQualityPromote, {"name": "other"}, "Choose a learned model"),
            (CavgQualityPromote, {"model": self.learn.outputModel.getFileName(), "name": "../up"}, "must be a letter"),
        ):
            (error,) = self.form(kind, **fields).validate()
            assert message in error
