"""Scripts for 30-second episodes, in which objects leave the view and reappear."""

from lookaway.world import actions
from lookaway.world.cameras import FirstPerson, Follow, LookAway, Rig
from lookaway.world.content import props
from lookaway.world.content.actors import car, choose_random, person
from lookaway.world.content.bystanders import bystanders
from lookaway.world.content.scripts.registry import ScriptRegistry, add_player, jitter_value, walk_until_end
from lookaway.world.scene.scene import Scene

SCRIPTS = ScriptRegistry("long")


def _add_camera_and_bystanders(scene: Scene, look_away: bool = False) -> None:
    rigs: dict[str, Rig] = {"follow": Follow(), "first-person": FirstPerson(pitch=-6)}
    rig = rigs[name := choose_random(scene.rng, list(rigs))]
    scene.cameras[name] = LookAway(rig, 0.3, 0.62, choose_random(scene.rng, (-130, 130)), 2.5) if look_away else rig
    bystanders(scene)


@SCRIPTS.register("out-and-back", title="Out along a path, and back")
def build_out_and_back(scene: Scene) -> None:
    player = add_player(scene)
    actions.walk(player, player.ahead(jitter_value(scene, 14)), seconds=12)
    actions.stand(player, 2)
    actions.turn(player, 180, 2.5)
    walk_until_end(player, 1.1)
    _add_camera_and_bystanders(scene)


@SCRIPTS.register("revisit", title="A round that comes back to a statue")
def build_revisit(scene: Scene) -> None:
    player, side, leg_length = add_player(scene), choose_random(scene.rng, (-1, 1)), jitter_value(scene, 8)
    # The statue is on the inside of the turn, because a following camera passes on the outside.
    scene.add(props.statue(scene.rng), (side * 1.9, -4), id="landmark").candidate = True
    actions.walk(player, (0, -leg_length), (side * leg_length, -leg_length), seconds=11)
    actions.walk(
        player, (side * leg_length * 1.3, -leg_length), (side * leg_length * 1.3, 4), (0, 4), (0, -1), seconds=17
    )
    actions.stand(player, 2)
    _add_camera_and_bystanders(scene)


@SCRIPTS.register("look-round", title="A pause to look round")
def build_look_round(scene: Scene) -> None:
    player = add_player(scene)
    actions.walk(player, player.ahead(jitter_value(scene, 4)), seconds=4)
    actions.stand(player, 21)
    walk_until_end(player, 0.8)
    _add_camera_and_bystanders(scene, look_away=True)


@SCRIPTS.register("errand", title="An errand with a parcel")
def build_errand(scene: Scene) -> None:
    player, side = add_player(scene), choose_random(scene.rng, (-1, 1))
    parcel = scene.add(props.parcel(scene.rng), player.ahead(jitter_value(scene, 7)))
    companion = person(scene, (side * 7, -2), 0, id="companion")
    seat = scene.add(props.bench(scene.rng), (side * 1.8, -11), 180)
    actions.walk(player, actions.short_of(player, parcel, 0.56))
    actions.pick_up(player, parcel)
    actions.walk(player, player.ahead(3), (side * 7, -10), companion.ahead(1.3), seconds=9)
    actions.hand_over(player, companion)
    actions.turn(player, side * 150, 1.5)
    actions.walk(player, seat.ahead(2.5), seat.ahead(0.7), seconds=7)
    actions.sit(player, seat)
    scene.cameras["follow"] = Follow(angle=25)
    bystanders(scene)


@SCRIPTS.register("motoring", title="A drive that is overtaken", outdoors=True)
def build_motoring(scene: Scene) -> None:
    player = add_player(scene)
    scene.add(props.road(160), (-0.4, -20))
    convertible = car(scene, (1.35, -2.1), id="car", open_top=True)
    actions.walk(player, player.ahead(1.3))
    actions.enter(player, convertible)
    actions.drive(
        convertible, convertible.ahead(jitter_value(scene, 50)), seconds=player.remaining_seconds, driver=player
    )
    overtaking_car = car(scene, (-2.3, 14), id="rival")
    actions.drive(overtaking_car, overtaking_car.ahead(45), seconds=12)
    actions.brake(overtaking_car, overtaking_car.ahead(8), 4.2)
    scene.cameras["follow"] = Follow(distance=6.5, height=2.8)
    bystanders(scene)
