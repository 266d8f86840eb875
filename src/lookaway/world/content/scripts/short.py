"""Scripts for 5-second episodes, each with one or two main actions."""

import numpy as np

from lookaway.world import actions
from lookaway.world.cameras import FirstPerson, Follow, LookAway, Orbit, Static
from lookaway.world.content import props
from lookaway.world.content.actors import animal, bird, car, choose_random, person
from lookaway.world.content.bystanders import bystanders
from lookaway.world.content.scripts.registry import ScriptRegistry, add_player, jitter_value, walk_until_end
from lookaway.world.scene.scene import Scene

SCRIPTS = ScriptRegistry("short")


def _add_camera_and_bystanders(
    scene: Scene, angle: float, *, allow_first_person: bool = False, requires_following: bool = False
) -> None:
    """Add a randomly chosen camera at about `angle` degrees to either side, and then bystanders.

    Set `allow_first_person` if the action is visible in first person, and `requires_following` if a static or orbiting
    camera cannot keep the subject in view.
    """
    angle *= choose_random(scene.rng, (-1, 1)) * scene.rng.uniform(0.9, 1.1)
    random_value = scene.rng.random()
    if random_value < 0.3 and allow_first_person:
        scene.cameras["first-person"] = FirstPerson(pitch=-20)
    elif random_value > 0.88 and not requires_following:
        scene.cameras["static"] = Static(angle=angle)
    elif random_value > 0.76 and not requires_following:
        scene.cameras["orbit"] = Orbit(angle=angle * 0.6, sweep=np.sign(angle) * 45)
    else:
        scene.cameras["follow"] = Follow(angle=angle, turning=requires_following)
    bystanders(scene)


@SCRIPTS.register("sprint", title="A walk that breaks into a run")
def build_sprint(scene: Scene) -> None:
    player = add_player(scene)
    actions.walk(player, player.ahead(jitter_value(scene, 2.6)))
    actions.run(player, player.ahead(5), player.ahead(10, scene.rng.uniform(-4, 4)), seconds=player.remaining_seconds)
    _add_camera_and_bystanders(scene, 35, allow_first_person=True, requires_following=True)


@SCRIPTS.register("hurdle", title="A jump over a fallen log")
def build_hurdle(scene: Scene) -> None:
    player = add_player(scene)
    actions.run(player, player.ahead(jitter_value(scene, 6)))
    log = scene.add(props.log(scene.rng), player.ahead(1.2))
    log.name = "the log"
    actions.jump(player, over=log)
    walk_until_end(player, 1.8)
    _add_camera_and_bystanders(scene, 55, requires_following=True)


@SCRIPTS.register("trip", title="A runner trips and falls")
def build_trip(scene: Scene) -> None:
    player = add_player(scene)
    actions.run(player, player.ahead(jitter_value(scene, 8)))
    actions.fall(player)
    _add_camera_and_bystanders(scene, 65, requires_following=True)


@SCRIPTS.register("rest", title="Taking a seat")
def build_rest(scene: Scene) -> None:
    player = add_player(scene)
    seat = scene.add(
        choose_random(scene.rng, (props.bench, props.chair))(scene.rng), player.ahead(jitter_value(scene, 3.6)), 180
    )
    actions.walk(player, seat.ahead(0.7))
    actions.sit(player, seat)
    _add_camera_and_bystanders(scene, 50)


@SCRIPTS.register("get-up", title="A short sit, and on again")
def build_get_up(scene: Scene) -> None:
    player = add_player(scene)
    seat = scene.add(props.bench(scene.rng), player.ahead(-0.5))
    actions.sit(player, seat, 1.2)
    player.wait(0.5)
    actions.stand_up(player)
    walk_until_end(player)
    _add_camera_and_bystanders(scene, 115)


@SCRIPTS.register("duck", title="Ducking down")
def build_duck(scene: Scene) -> None:
    player = add_player(scene)
    actions.run(player, player.ahead(jitter_value(scene, 7)))
    actions.crouch(player)
    _add_camera_and_bystanders(scene, 70, requires_following=True)


@SCRIPTS.register("farewell", title="Turning round to wave")
def build_farewell(scene: Scene) -> None:
    player = add_player(scene)
    actions.walk(player, player.ahead(jitter_value(scene, 2.4)))
    actions.turn(player, choose_random(scene.rng, (-180, 180)))
    actions.wave(player)
    _add_camera_and_bystanders(scene, 15)


@SCRIPTS.register("fetch", title="A parcel picked up and carried off")
def build_fetch(scene: Scene) -> None:
    player = add_player(scene)
    parcel = scene.add(props.parcel(scene.rng), player.ahead(jitter_value(scene, 2.5)))
    actions.walk(player, actions.short_of(player, parcel, 0.56))
    actions.pick_up(player, parcel)
    walk_until_end(player)
    _add_camera_and_bystanders(scene, 75)


@SCRIPTS.register("deliver", title="A parcel set down on a table")
def build_deliver(scene: Scene) -> None:
    player = add_player(scene)
    actions.start_with(player, scene.add(props.parcel(scene.rng)))
    table = scene.add(props.table(scene.rng), player.ahead(jitter_value(scene, 4.2)))
    actions.walk(player, actions.short_of(player, table, 0.85))
    actions.put_down(player, table)
    _add_camera_and_bystanders(scene, 70, allow_first_person=True)


@SCRIPTS.register("handoff", title="A parcel handed over")
def build_handoff(scene: Scene) -> None:
    player = add_player(scene)
    actions.start_with(player, scene.add(props.parcel(scene.rng)))
    companion = person(scene, player.ahead(jitter_value(scene, 3.9)), 180, id="companion")
    actions.walk(player, actions.short_of(player, companion, 1.3))
    actions.hand_over(player, companion)
    _add_camera_and_bystanders(scene, 75, allow_first_person=True)


@SCRIPTS.register("catch", title="A ball thrown and caught")
def build_catch(scene: Scene) -> None:
    player = add_player(scene)
    actions.start_with(player, scene.add(props.ball(scene.rng)))
    companion = person(scene, player.ahead(jitter_value(scene, 6)), 180, id="companion")
    actions.walk(player, player.ahead(2))
    actions.throw(player, companion)
    _add_camera_and_bystanders(scene, 38, allow_first_person=True)


@SCRIPTS.register("toss", title="A ball picked up and thrown")
def build_toss(scene: Scene) -> None:
    player = add_player(scene)
    ball = scene.add(props.ball(scene.rng), player.ahead(1.9, -0.15))
    actions.walk(player, player.ahead(1.4))
    actions.pick_up(player, ball)
    actions.throw(player, player.ahead(jitter_value(scene, 5)))
    _add_camera_and_bystanders(scene, 40)


@SCRIPTS.register("penalty", title="A ball kicked away")
def build_penalty(scene: Scene) -> None:
    player = add_player(scene)
    ball = scene.add(props.ball(scene.rng), player.ahead(jitter_value(scene, 3), -0.11))
    actions.walk(player, player.ahead(-ball.current_position[2] - 0.55))
    actions.kick(player, ball, player.ahead(jitter_value(scene, 5), scene.rng.uniform(-1, 1)))
    _add_camera_and_bystanders(scene, 45)


@SCRIPTS.register("shove", title="A load pushed along")
def build_shove(scene: Scene) -> None:
    player = add_player(scene)
    pushed_object = scene.add(
        choose_random(scene.rng, (props.crate, props.cart))(scene.rng), player.ahead(jitter_value(scene, 2.8))
    )
    actions.walk(player, actions.short_of(player, pushed_object, pushed_object.bounds[1][2] + 0.66))
    actions.push(player, pushed_object, jitter_value(scene, 2.6), player.remaining_seconds)
    _add_camera_and_bystanders(scene, 70, allow_first_person=True)


@SCRIPTS.register("haul", title="A handcart pulled backwards")
def build_haul(scene: Scene) -> None:
    player = add_player(scene)
    cart = scene.add(props.cart(scene.rng), player.ahead(jitter_value(scene, 2.8)))
    actions.walk(player, actions.short_of(player, cart, 1.1))
    actions.push(player, cart, -jitter_value(scene, 2.4), player.remaining_seconds)
    _add_camera_and_bystanders(scene, 75)


@SCRIPTS.register("topple", title="A barrel knocked over")
def build_topple(scene: Scene) -> None:
    player = add_player(scene)
    barrel = scene.add(props.barrel(scene.rng), player.ahead(jitter_value(scene, 3.8)))
    actions.walk(player, actions.short_of(player, barrel, 0.9))
    actions.knock_over(player, barrel)
    _add_camera_and_bystanders(scene, 65, allow_first_person=True)


@SCRIPTS.register("doorway", title="Through a door")
def build_doorway(scene: Scene) -> None:
    player = add_player(scene)
    door_frame = scene.add(props.doorway(scene.rng), player.ahead(jitter_value(scene, 3.2)), id="wall")
    door = scene.add(props.door(scene.rng), door_frame.ahead(0, 0.58))
    actions.walk(player, door_frame.ahead(-0.65))
    actions.open_door(player, door, door_frame)
    walk_until_end(player, 0.9)
    _add_camera_and_bystanders(scene, 22, allow_first_person=True, requires_following=True)


@SCRIPTS.register("shut", title="A door pushed shut")
def build_shut(scene: Scene) -> None:
    player = add_player(scene)
    door_frame = scene.add(props.doorway(scene.rng), player.ahead(jitter_value(scene, 4.2), 0.1), id="wall")
    door = scene.add(props.door(scene.rng), door_frame.ahead(0, 0.58), -62)
    actions.walk(player, door_frame.ahead(-1.5, -0.35))
    actions.close_door(player, door, door_frame)
    _add_camera_and_bystanders(scene, 48, allow_first_person=True, requires_following=True)


@SCRIPTS.register("steps", title="Up a flight of steps")
def build_steps(scene: Scene) -> None:
    player = add_player(scene)
    stairs = scene.add(props.stairs(scene.rng), player.ahead(jitter_value(scene, 4.2)), id="steps")
    stairs.name = "the steps"
    actions.walk(player, stairs.ahead(-1.9))
    actions.climb(player, stairs)
    _add_camera_and_bystanders(scene, 55, requires_following=True)


@SCRIPTS.register("greeting", title="A handshake")
def build_greeting(scene: Scene) -> None:
    player = add_player(scene)
    companion = person(scene, player.ahead(jitter_value(scene, 6.5)), 180, id="companion")
    midpoint = (player.current_position + companion.current_position) / 2
    for walker in (player, companion):
        actions.walk(walker, actions.short_of(walker, midpoint, 0.52))
    actions.shake_hands(player, companion)
    _add_camera_and_bystanders(scene, 75, allow_first_person=True)


@SCRIPTS.register("stroke", title="Stroking a pet")
def build_stroke(scene: Scene) -> None:
    player = add_player(scene)
    pet = animal(scene, choose_random(scene.rng, ("dog", "dog", "cat")), player.ahead(jitter_value(scene, 7.5)), 180)
    actions.walk(player, player.ahead(2.8))
    actions.walk(pet, actions.short_of(pet, player, 0.5 - pet.bounds[0][2]), seconds=2)
    actions.pet(player, pet)
    _add_camera_and_bystanders(scene, 70)


@SCRIPTS.register("startle", title="A gull put to flight, as a horse walks by", outdoors=True)
def build_startle(scene: Scene) -> None:
    player = add_player(scene)
    gull, horse = bird(scene, player.ahead(5, 0.9), 30), animal(scene, "horse", player.ahead(12, -4), 90)
    actions.walk(horse, horse.ahead(6), seconds=5)
    actions.walk(player, player.ahead(jitter_value(scene, 3.2)))
    gull.join(player)
    actions.fly(
        gull,
        gull.ahead(2) + np.array([0, 1.6, 0]),
        gull.ahead(5, -2) + np.array([0, 3, 0]),
        seconds=gull.remaining_seconds,
    )
    _add_camera_and_bystanders(scene, 15, allow_first_person=True)


@SCRIPTS.register("crossing", title="Crossing the road while the cars give way", outdoors=True)
def build_crossing(scene: Scene) -> None:
    player = add_player(scene)
    scene.add(props.road(), (0, -5), 90)
    for number, (side, lane_z) in enumerate(((-1, -3.2), (1, -6.8))):
        vehicle = car(scene, (side * jitter_value(scene, 14), lane_z), 90 * side, id=f"traffic-{number}")
        actions.brake(vehicle, (side * 4, lane_z), jitter_value(scene, 2.8))
    walk_until_end(player, jitter_value(scene, 1.9))
    _add_camera_and_bystanders(scene, 8, allow_first_person=True, requires_following=True)


@SCRIPTS.register("getaway", title="Getting into a car and driving off", outdoors=True)
def build_getaway(scene: Scene) -> None:
    player = add_player(scene)
    scene.add(props.road(), (-0.4, 0))
    convertible = car(scene, (1.35, -2.1), id="car", open_top=True)
    actions.walk(player, player.ahead(1.3))
    actions.enter(player, convertible)
    actions.drive(
        convertible, convertible.ahead(jitter_value(scene, 5)), seconds=player.remaining_seconds, driver=player
    )
    scene.cameras["follow"] = Follow(angle=-45, distance=5.2, height=2.5)
    bystanders(scene)


@SCRIPTS.register("glance", title="A walk goes on while the camera looks away")
def build_glance(scene: Scene) -> None:
    player = add_player(scene)
    actions.walk(player, player.ahead(jitter_value(scene, 3.4)), seconds=2.5)
    if scene.rng.random() < 0.5:
        actions.crouch(player)
    else:
        walk_until_end(player)
    scene.cameras["look-away"] = LookAway(Static(), 0.16, 0.88, choose_random(scene.rng, (-95, 95)))
    bystanders(scene)
